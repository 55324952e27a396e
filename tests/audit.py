"""Runs inside a lesson's kernel after its last cell, where nbmake cannot see: in the widgets.

Running it last also proves that the widgets still work after Run All.
"""

import contextlib
import gc
import io

from autograd_pitfalls.widgets.clinic import Case, blaming, programs
from autograd_pitfalls.widgets.exercises import Exercise
from autograd_pitfalls.widgets.experiments import WhatIf
from autograd_pitfalls.widgets.stepper import Stepper


def audit_exercise(task, starter):
    verdict = task.check_source(starter)
    assert not verdict.passed, "the starter passes"
    assert verdict.reason is None, f"the starter is taken for a tempting fix: {verdict.reason}"
    verdict = task.check_source(task.solution)
    assert verdict.passed, f"the solution fails: {verdict}"
    assert len(task.hints) >= 2 and task.tempting
    for reason, source in task.tempting.items():
        audit_tempting(task.check_source(source), reason, source)


def audit_tempting(verdict, reason, source):
    assert not verdict.passed, f"this tempting fix passes:\n{source}"
    assert verdict.reason == reason, f"this fix gets another's reason:\n{source}\n{verdict}"
    slip = isinstance(verdict.outcome.error, NameError | SyntaxError)
    assert not slip, f"this fix fails by accident:\n{source}\n{verdict}"


def verdict_on(case, source):
    with contextlib.redirect_stdout(io.StringIO()):
        return case.judge(programs.load(source, "attempt.py").main, source)


def audit_diagnosis(case):
    def passes(*claims):
        answer = ", ".join(f"{line}: {cause}" for line, cause in claims) or "healthy"
        return blaming.judge(answer, case.source, case.faults, case.innocent).passed

    right = [(programs.line_of(case.source, f.lines[0]), f.causes[0]) for f in case.faults]
    assert passes(*right), "the right diagnosis fails"
    assert passes() == (not right)
    for piece in case.innocent:
        for cause in blaming.causes():
            assert passes(*right, (programs.line_of(case.source, piece), cause)) is False, piece
    for (line, cause), fault in zip(right, case.faults, strict=True):
        others = [claim for claim in right if claim != (line, cause)]
        assert passes(*others) is False
        assert {c for c in blaming.causes() if passes(*others, (line, c))} == set(fault.causes)
        lines = [n for n in range(100) if passes(*others, (n, cause))]
        assert len(lines) == len(fault.lines)


def audit_case(case, starter):
    assert starter.strip() == case.source, "the cell to repair is not the program that is listed"
    audit_diagnosis(case)
    verdict = verdict_on(case, case.repaired())
    assert verdict.passed, f"the solution fails: {verdict}"
    assert verdict.outcome.warnings == ()
    # The starter, and each fault alone.
    for source in {case.source, *(case.repaired(but=f) for f in case.faults)} - {case.repaired()}:
        verdict = verdict_on(case, source)
        assert not verdict.passed, f"this passes:\n{programs.changes(case.source, source)}"
        assert verdict.reason is None, f"a fault is taken for a tempting fix: {verdict.reason}"
    assert len(case.hints) >= 2 and case.tempting
    for reason, edits in case.tempting.items():
        audit_tempting(verdict_on(case, programs.edited(case.source, edits)), reason, edits)


def audit(starters):
    every = {Case: [], Exercise: [], WhatIf: [], Stepper: []}
    for thing in [thing for thing in gc.get_objects() if type(thing) in every]:
        every[type(thing)].append(thing)
    tasks, count = sorted(every[Case] or every[Exercise], key=lambda task: task.part), len(starters)
    parts = [task.part for task in tasks]
    assert parts == [(n + 1, count) for n in range(count)] != [], f"{count} starters for {parts}"
    for task, starter in zip(tasks, starters, strict=True):
        try:
            (audit_case if type(task) is Case else audit_exercise)(task, starter)
        except AssertionError as error:
            raise AssertionError(f"exercise {task.part[0]}: {error}") from error

    for controls in every[WhatIf]:
        shown = {controls.run(**choice).plain for choice in controls.combinations()}
        assert len(shown) > 1, "the controls change nothing"
    for stepper in every[Stepper]:
        frames = {stepper.frame(number) for number in range(len(stepper.steps) + 1)}
        assert len(frames) == len(stepper.steps) + 1
