"""What the learner sees of an attempt at an exercise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import torch

from ..graph.values import summarise
from ..pictures import page
from ..pictures.drawing import draw
from ..pictures.text import GREEN, RED, Rich, error_box, panel, pre, prose, shape_text, values_text
from .attempts.differences import Raised
from .attempts.explaining import Moment
from .attempts.judging import Outcome

if TYPE_CHECKING:
    from .exercises import Exercise


@dataclass(frozen=True, repr=False)
class Verdict:
    exercise: "Exercise"
    outcome: Outcome
    right: dict[str, bool]
    passed: bool
    reason: str | None  # that of the tempting fix which it matches
    explanation: tuple[str, ...]  # what was seen; never empty unless it passed
    graph: Moment | None = None
    ran: bool = True
    watched: bool = True  # whether its graphs were looked at
    news: str = ""  # about the learner's progress

    def _parts(self) -> Iterator[Rich]:
        heading = "Solved." if self.passed else "Not yet."
        reason = f"It behaves like a tempting fix. {self.reason}" if self.reason else ""
        yield Rich(f"<b>{heading}</b> {prose(reason)}", f"{heading} {reason}".strip())
        if self.explanation:
            items = "".join(f"<li>{prose(sentence)}</li>" for sentence in self.explanation)
            plain = "\n".join(f"- {sentence}" for sentence in self.explanation)
            yield Rich(f'<ul style="margin:4px 0">{items}</ul>', plain)
        if self.ran:
            yield from self._evidence()

    def _evidence(self) -> Iterator[Rich]:
        if self.outcome.error:
            later = self.outcome.run.returned
            heading = (
                "After your code had returned, the run raised" if later else "Your code raised"
            )
            yield error_box(self.outcome.error, self.outcome.lines, heading)
        for label, seen in self.outcome.observed.items():
            if isinstance(seen, Raised) and self.right.get(label) is False:
                yield error_box(seen.text, seen.lines, "The first error that was not expected")
                break
        for warning in self.outcome.warnings:
            yield Rich(pre(f"Warning: {warning}"), f"Warning: {warning}")
        rows = [
            (
                label,
                *_texts(self.outcome.observed.get(label, "not reached"), expected),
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

    @cached_property
    def _picture(self) -> str:
        """Laid out only when the verdict is shown."""
        if self.graph:
            moment, snapshot, stop = self.graph
            return folded(f"Your graph, {moment}", draw(snapshot, stop=stop).html)
        none = "<div>There is no picture, because the check saw no graph to draw.</div>"
        return none if self.ran and self.watched else ""

    def _repr_html_(self) -> str:
        solution = folded("One solution", pre(self.exercise.solution))
        html = "".join(part.html for part in self._parts())
        html += "" if self.passed else hint_folds(self.exercise.hints) + self._picture
        html += self.news and f"<div>{escape(self.news)}</div>"
        return page.control("verdict", panel(html + solution, GREEN if self.passed else RED))

    def __repr__(self) -> str:
        return "\n".join(part.plain for part in self._parts())


def hint_folds(hints: Sequence[str]) -> str:
    """Each hint is folded inside the one before it, so they come one at a time."""
    html = ""
    for number, hint in reversed(list(enumerate(hints, 1))):
        html = folded(f"Hint {number} of {len(hints)}", f"<div>{prose(hint)}</div>{html}")
    return html


def folded(title: str, html: str) -> str:
    return f'<details><summary style="cursor:pointer">{escape(title)}</summary>{html}</details>'


def _texts(*pair: Any) -> list[str]:
    """A row and a matrix of one row read the same, and then need their shapes."""
    texts = [*map(_text, pair)]
    shapes = {value.shape for value in pair if isinstance(value, torch.Tensor)}
    if len(shapes) > 1 and len(set(texts)) == 1:
        return [f"shape {shape_text(value.shape)}\n{texts[0]}" for value in pair]
    return texts


def _text(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return values_text(summarise(value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
