"""`exercise`: broken code to repair, judged by what it does."""

import contextlib
import inspect
import io
import linecache
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..course import progress
from ..graph.internals import aside
from .attempts import cells, judging
from .attempts.differences import agree
from .attempts.explaining import explain, uses_autograd
from .attempts.judging import Outcome, Trial
from .verdicts import Verdict

_BROKEN = (
    "The exercise's own solution fails too. A variable that it uses may have changed: run the "
    "cell that sets up the exercise again."
)


def exercise(
    trial: Trial,
    *,
    expected: Mapping[str, Any],
    hints: Sequence[str],
    solution: str,
    tempting: Mapping[str, str],
    tolerance: float = 1e-3,
    lesson: str | None = None,
    part: tuple[int, int] = (1, 1),
) -> "Exercise":
    """Set an exercise. The learner's cell ends with `.check(their_function_or_class)`.

    `trial(attempt)` puts an attempt to work and returns what it saw, under the labels of
    `expected`. `solution` is source code. `tempting` maps the reason why a wrong fix fails to
    the source of that fix. `lesson` is the number under which a pass is noted as progress.
    `part` is (2, 5) for the second of five exercises, all of which it takes to solve the lesson.
    """
    if not expected:
        raise ValueError("An exercise needs at least one expected value")
    if not 1 <= part[0] <= part[1]:
        raise ValueError(f"part is a position and a count, such as (2, 5), not {part!r}")
    return Exercise(
        trial,
        {label: judging.settled(value) for label, value in expected.items()},
        tuple(hints),
        textwrap.dedent(solution).strip(),
        {reason: textwrap.dedent(source).strip() for reason, source in tempting.items()},
        tolerance,
        lesson,
        part,
    )


@dataclass(frozen=True, repr=False)
class Exercise:
    trial: Trial
    expected: dict[str, Any]
    hints: tuple[str, ...]
    solution: str
    tempting: dict[str, str]
    tolerance: float
    lesson: str | None = None
    part: tuple[int, int] = (1, 1)

    def check(self, attempt: Any) -> Verdict:
        """Judge an attempt. Whatever it raises is shown, and goes no further."""
        caller = sys._getframe(1)
        cell = "".join(linecache.getlines(caller.f_code.co_filename))
        in_cell = caller.f_code.co_name == "<module>"
        mixup = cells.mixup(attempt, cell, caller.f_globals, self.solution) if in_cell else None
        verdict = self._judge(attempt, cell, mixup)
        if not verdict.passed:
            return verdict
        return replace(verdict, news=progress.record(self.lesson, self.part))

    def check_source(self, source: str) -> Verdict:
        return self._judge(self._load(source), source)

    def _load(self, source: str) -> Any:
        return judging.defined_by(source, inspect.unwrap(self.trial).__globals__)

    def _judge(self, attempt: Any, source: str, mixup: cells.Mixup | None = None) -> Verdict:
        notes: tuple[str, ...] = (mixup.sentence,) if mixup else ()
        if mixup and mixup.refused:
            return Verdict(self, Outcome({}), {}, False, None, notes, ran=False)
        outcome = judging.observe(self.trial, attempt)
        right = self.marks(outcome)
        if self.passes(outcome):
            return Verdict(self, outcome, right, True, None, notes)
        solved = self._try(self.solution)
        if broken := bool(solved and not self.passes(solved)):
            solved, notes = None, (*notes, _BROKEN)
        first = cells.starter(self.solution, self.hints)
        starter = self._try(first) if first and first != cells.bare(source) else None
        if starter and judging.identical(outcome, starter):
            how = "raises the same error as" if outcome.error else "gives the same results as"
            notes += (f"This {how} the code that you started from.",)
        with np.errstate(all="ignore"):  # NaN and inf are among the things to be described
            said, graph = explain(outcome, solved, self.expected, self.tolerance)
        reason = None if broken else self._why(outcome, source)
        watched = uses_autograd(outcome, solved)
        return Verdict(self, outcome, right, False, reason, (*notes, *said), graph, watched=watched)

    def marks(self, outcome: Outcome) -> dict[str, bool]:
        return {
            label: agree(outcome.observed[label], value, self.tolerance)
            for label, value in self.expected.items()
            if label in outcome.observed
        }

    def passes(self, outcome: Outcome) -> bool:
        return sum(self.marks(outcome).values()) == len(self.expected)

    def _try(self, source: str, watched: bool = True) -> Outcome | None:
        """Run code that is not the learner's, out of sight. None if it cannot be loaded."""
        with contextlib.redirect_stdout(io.StringIO()), aside():
            try:
                attempt = self._load(source)
            except Exception:
                return None
            return judging.observe(self.trial, attempt, watched=watched)

    def _why(self, outcome: Outcome, source: str) -> str | None:
        """The reason that belongs to the tempting fix which behaves as this attempt did.

        A fix that changes nothing behaves like the untouched starter. So the attempt must also
        use what sets that fix apart from the solution, `retain_graph` for instance.

        Python's own errors read the same whatever led to them. So such an error must come by way
        of the same lines of the exercise, and if the fix only leaves things out of the solution,
        the attempt must leave them out too.
        """
        used, innocent = judging.vocabulary(source), judging.vocabulary(self.solution)
        telltales = {why: judging.vocabulary(fix) - innocent for why, fix in self.tempting.items()}
        for reason in sorted(telltales, key=lambda why: -len(telltales[why])):
            if telltales[reason] <= used:
                theirs = self._try(self.tempting[reason], watched=False)
                if not (theirs and judging.alike(outcome, theirs, self.tolerance)):
                    continue
                if outcome.error is None or isinstance(outcome.error, RuntimeError):
                    return reason
                dropped = innocent - judging.vocabulary(self.tempting[reason])
                if theirs.route <= outcome.route and (telltales[reason] or not dropped & used):
                    return reason
        return None

    def __repr__(self) -> str:
        return "The exercise is ready. Repair the next cell, and run it to check your answer."
