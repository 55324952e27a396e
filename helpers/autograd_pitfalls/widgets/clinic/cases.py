"""One case of the clinic, from its listing to the verdict on its repair."""

import contextlib
import io
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from types import ModuleType
from typing import Any

import torch

from ...course import progress, sealing
from ...graph.internals import aside
from ...pictures.text import Rich, error_box, panel, pre, prose, show
from ..attempts import cells, judging
from ..attempts.explaining import explain_unwatched
from ..attempts.judging import Outcome
from ..exercises import Exercise
from ..verdicts import Verdict
from . import blaming, counting, programs
from .blaming import Reply
from .programs import Edits, Fault

Main = Callable[[], Any]
# Kept outside the cases, so that running a case's first cell again loses nothing.
_diagnosed: set[str] = set()
_GIVE_UP = "To see the answer, run this cell with `.reveal()` in place of `.blame(...)`."
_LOOK_AGAIN = (
    "See what your version does: run `main()` under `%%diagnose` in a new cell, and hold what it "
    "prints against each of the author's claims."
)
_WAITING = "A repair is judged once the diagnosis, in the cell above, is right."


@dataclass(frozen=True, repr=False, kw_only=True)
class Case:
    """`source` defines `main()`, and `measure` turns what that returns into labelled values.

    `reference(program)` reaches what `main` should return by a route of its own. `innocent` maps
    pieces of lines that are often blamed to their replies. `moral` is shown with the answer.
    `keeps` has the author's claims that no weight shows. Each is a test of how often `main` called
    each class of module, or of how many of those calls' graphs it held at once.
    """

    file: str
    source: str
    measure: Callable[[Any], Mapping[str, Any]]
    reference: Callable[[ModuleType], Any]
    faults: Sequence[Fault]
    innocent: Mapping[str, str]
    hints: Sequence[str]
    tempting: Mapping[str, Edits]
    moral: str
    lesson: str
    part: tuple[int, int]
    tolerance: float = 1e-3
    keeps: Mapping[str, Callable[[counting.Calls], bool]] = field(default_factory=dict)
    _outcomes: dict[str, Outcome] = field(default_factory=dict, init=False)

    @staticmethod
    def unseal(sealed: str) -> "Case":
        """What a case's first cell is in a learner's copy."""
        name, cell = sealing.unseal(sealed)
        scope = dict(sys._getframe(1).f_globals)
        exec(compile(cell, "<case>", "exec"), scope)
        case: Case = scope[name]
        return case

    @property
    def program(self) -> ModuleType:
        """The program as it is listed, to try tools on its parts."""
        return programs.load(self.source, self.file)

    def run(self) -> None:
        """Run the program as it is listed. An error is shown, and goes no further."""
        _show_run(self.program.main)

    def blame(self, answer: str = "") -> Reply:
        """Judge a diagnosis: `"line: cause"` for each fault, or `"healthy"`."""
        reply = blaming.judge(answer, self.source, self.faults, self.innocent)
        if reply.passed:
            return replace(reply, sentences=self.reveal().sentences)
        return replace(reply, hints=[*self.hints, _GIVE_UP])

    def reveal(self) -> Reply:
        """The answer, after which the repair is judged."""
        _diagnosed.add(self.source)
        said = [*map(self._answer, self.faults)]
        last = "Now repair it in the next cell." if said else "Run the next cell as it stands."
        return Reply(True, [*(said or ["It is healthy."]), self.moral, last], title="The answer.")

    def check(self, main: Main) -> Verdict | Rich:
        """Judge a repair. A verdict would give the diagnosis away, so until then only run it."""
        cell = "".join(linecache.getlines(sys._getframe(1).f_code.co_filename))
        if self.source not in _diagnosed:
            if cells.bare(cell) != cells.bare(self.source):
                _show_run(main)
            return Rich(panel(prose(_WAITING)), _WAITING)
        verdict = self.judge(main, cell)
        if not verdict.passed:
            return verdict
        return replace(verdict, news=progress.record(self.lesson, self.part))

    def repaired(self, *, but: Fault | None = None) -> str:
        return programs.edited(self.source, *(f.fix for f in self.faults if f is not but))

    def judge(self, main: Main, source: str) -> Verdict:
        task, outcome = self._task, self._observe(main)
        right = task.marks(outcome)
        if task.passes(outcome):
            return Verdict(task, outcome, right, True, None, (), watched=False)
        reason = self._why(outcome, source)
        said = explain_unwatched(outcome, task.expected, self.tolerance)
        notes = () if reason else self._left(outcome)
        return Verdict(task, outcome, right, False, reason, (*notes, *said), watched=False)

    @cached_property
    def _task(self) -> Exercise:
        with _out_of_sight():
            meant = self._observe(lambda: self.reference(self.program))
        if meant.error:
            raise RuntimeError(f"The reference for {self.file} failed") from meant.error
        advice = [f"{fault.advice} See lesson {fault.causes[0]:02}." for fault in self.faults]
        hints = (_LOOK_AGAIN, *advice) if advice else ("It was right as listed. Undo your edits.",)
        expected = meant.observed | dict.fromkeys(self.keeps, True)
        solution = programs.changes(self.source, self.repaired()) or "The program as it is listed."
        return Exercise(self._trial, expected, hints, solution, {}, self.tolerance)

    def _trial(self, main: Main) -> Mapping[str, Any]:
        with counting.counted() as calls:
            result = main()
        with torch.no_grad():
            return {**self.measure(result), **{c: kept(calls) for c, kept in self.keeps.items()}}

    def _observe(self, main: Main) -> Outcome:
        return judging.observe(self._trial, main, watched=False)

    def _like(self, outcome: Outcome, variant: str) -> bool:
        if variant not in self._outcomes:
            with _out_of_sight():
                self._outcomes[variant] = self._observe(programs.load(variant, "<variant>").main)
        return judging.alike(outcome, self._outcomes[variant], self.tolerance)

    def _why(self, outcome: Outcome, source: str) -> str | None:
        """Words tell apart fixes that behave alike, and know one that changes nothing."""
        untouched = [self.source, *(self.repaired(but=fault) for fault in self.faults)]
        idle = any(self._like(outcome, variant) for variant in untouched)
        written = [
            reason
            for reason, edits in self.tempting.items()
            if all(_squeezed(new) in _squeezed(source) for new in edits.values())
        ]
        for reason in written if idle else [*written, *self.tempting]:
            if self._like(outcome, programs.edited(self.source, self.tempting[reason])):
                return reason
        return None

    def _left(self, outcome: Outcome) -> Iterator[str]:
        if self._like(outcome, self.source):
            yield "This behaves like the program as it is listed."
            return
        for count in range(len(self.faults) - 1, 0, -1):
            for mended in combinations(self.faults, count):
                if self._like(outcome, programs.edited(self.source, *(f.fix for f in mended))):
                    for line in (self._line(f) for f in self.faults if f not in mended):
                        yield f"This behaves as if line {line}'s fault were still there."
                    return

    def _answer(self, fault: Fault) -> str:
        best, *others = (programs.line_of(self.source, piece) for piece in fault.lines)
        also = f" (or {', '.join(map(str, sorted(others)))})" if others else ""
        return f"Line {best}{also}, cause {fault.causes[0]:02}. {fault.why}"

    def _line(self, fault: Fault) -> int:
        return programs.line_of(self.source, fault.lines[0])

    def _repr_markdown_(self) -> str:
        return f"```python\n{self!r}\n```"

    def __repr__(self) -> str:
        return programs.numbered(self.source)


def _show_run(main: Main) -> None:
    def trial(main: Main) -> dict[str, Any]:
        main()
        return {}

    outcome = judging.observe(trial, main, watched=False)
    for warning in outcome.warnings:
        show(Rich(pre(f"Warning: {warning}"), f"Warning: {warning}"))
    if outcome.error:
        show(error_box(outcome.error, outcome.lines))


@contextlib.contextmanager
def _out_of_sight() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), aside():
        yield


def _squeezed(source: str) -> str:
    return "".join(source.split())
