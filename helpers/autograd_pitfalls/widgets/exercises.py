"""`exercise`: broken code to repair, judged by what it does."""

import contextlib
import inspect
import io
import linecache
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import torch

from ..graph.internals import aside
from ..graph.values import summarise
from ..pictures.text import GREEN, RED, Rich, error_box, panel, pre, prose, values_text
from . import judging
from .judging import Outcome, Trial


def exercise(
    trial: Trial,
    *,
    expected: Mapping[str, Any],
    hints: Sequence[str],
    solution: str,
    tempting: Mapping[str, str],
    tolerance: float = 1e-3,
) -> "Exercise":
    """Set an exercise. The learner's cell ends with `.check(their_function_or_class)`.

    `trial(attempt)` puts an attempt to work and returns what it saw, under the labels of
    `expected`. `solution` is source code. `tempting` maps the reason why a wrong fix fails to
    the source of that fix.
    """
    if not expected:
        raise ValueError("An exercise needs at least one expected value")
    return Exercise(
        trial,
        {label: judging.settled(value) for label, value in expected.items()},
        tuple(hints),
        textwrap.dedent(solution).strip(),
        {reason: textwrap.dedent(source).strip() for reason, source in tempting.items()},
        tolerance,
    )


@dataclass(frozen=True, repr=False)
class Exercise:
    trial: Trial
    expected: dict[str, Any]
    hints: tuple[str, ...]
    solution: str
    tempting: dict[str, str]
    tolerance: float

    def check(self, attempt: Any) -> "Verdict":
        """Judge an attempt. Whatever it raises is shown, and goes no further."""
        cell = inspect.stack(0)[1].filename
        return self._judge(attempt, "".join(linecache.getlines(cell)))

    def check_source(self, source: str) -> "Verdict":
        return self._judge(self._load(source), source)

    def _load(self, source: str) -> Any:
        return judging.defined_by(source, inspect.unwrap(self.trial).__globals__)

    def _judge(self, attempt: Any, source: str) -> "Verdict":
        outcome = judging.observe(self.trial, attempt)
        right = {
            label: judging.agree(outcome.observed[label], value, self.tolerance)
            for label, value in self.expected.items()
            if label in outcome.observed
        }
        passed = len(right) == len(self.expected) and all(right.values())
        return Verdict(self, outcome, right, passed, None if passed else self._why(outcome, source))

    def _why(self, outcome: Outcome, source: str) -> str | None:
        """The reason that belongs to the tempting fix which behaves as this attempt did.

        A fix that changes nothing behaves like the untouched starter. So the attempt must also
        use what sets that fix apart from the solution, `retain_graph` for instance.
        """
        used, innocent = judging.vocabulary(source), judging.vocabulary(self.solution)
        telltales = {why: judging.vocabulary(fix) - innocent for why, fix in self.tempting.items()}
        for reason in sorted(telltales, key=lambda why: -len(telltales[why])):
            if telltales[reason] <= used:
                with contextlib.redirect_stdout(io.StringIO()), aside():
                    theirs = judging.observe(self.trial, self._load(self.tempting[reason]))
                if judging.alike(outcome, theirs, self.tolerance):
                    return reason
        return None

    def __repr__(self) -> str:
        return "The exercise is ready. Repair the next cell, and run it to check your answer."


@dataclass(frozen=True, repr=False)
class Verdict:
    exercise: Exercise
    outcome: Outcome
    right: dict[str, bool]
    passed: bool
    reason: str | None

    def _parts(self) -> Iterator[Rich]:
        heading = "Solved." if self.passed else "Not yet."
        reason = self.reason or ""
        yield Rich(f"<b>{heading}</b> {prose(reason)}", f"{heading} {reason}".strip())
        if self.outcome.error:
            yield error_box(self.outcome.error, self.outcome.lines, "Your code raised")
        for warning in self.outcome.warnings:
            yield Rich(pre(f"Warning: {warning}"), f"Warning: {warning}")
        rows = [
            (
                label,
                _text(self.outcome.observed[label]) if label in self.right else "not reached",
                _text(expected),
                "right" if self.right.get(label) else "wrong",
            )
            for label, expected in self.exercise.expected.items()
        ]
        cell = '<td style="text-align:left;padding:2px 10px">{}</td>'.format
        head = "".join(cell(f"<b>{word}</b>") for word in ("", "yours", "expected", ""))
        body = "".join(
            f"<tr>{cell(prose(label))}{cell(pre(a))}{cell(pre(b))}{cell(f'<b>{mark}</b>')}</tr>"
            for label, a, b, mark in rows
        )
        lines = [f"{label}: yours {a}, expected {b} ({mark})" for label, a, b, mark in rows]
        table = f'<table style="margin:6px 0;table-layout:auto;font-size:inherit"><tr>{head}</tr>'
        yield Rich(f"{table}{body}</table>", "\n".join(lines))

    def _repr_html_(self) -> str:
        hints = ""
        # Each hint is folded inside the one before it, so they come one at a time.
        for number, hint in reversed(list(enumerate(self.exercise.hints, 1))):
            title = f"Hint {number} of {len(self.exercise.hints)}"
            hints = _folded(title, f"<div>{prose(hint)}</div>{hints}")
        solution = _folded("One solution", pre(self.exercise.solution))
        html = "".join(part.html for part in self._parts()) + ("" if self.passed else hints)
        return panel(html + solution, GREEN if self.passed else RED)

    def __repr__(self) -> str:
        return "\n".join(part.plain for part in self._parts())


def _folded(title: str, html: str) -> str:
    return f'<details><summary style="cursor:pointer">{escape(title)}</summary>{html}</details>'


def _text(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return values_text(summarise(value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
