"""Runs inside a lesson's kernel after its last cell, where nbmake cannot see: in the widgets.

Running it last also proves that the widgets still work after Run All.
"""

import gc

from autograd_pitfalls.widgets.exercises import Exercise
from autograd_pitfalls.widgets.experiments import WhatIf
from autograd_pitfalls.widgets.stepper import Stepper


def every(kind):
    return [thing for thing in gc.get_objects() if type(thing) is kind]


def audit(starters):
    tasks = every(Exercise)
    assert len(tasks) == len(starters) == 1, "a lesson has one exercise"
    task, starter = tasks[0], starters[0]

    verdict = task.check_source(starter)
    assert not verdict.passed, "the starter passes"
    assert verdict.reason is None, f"the starter is taken for a tempting fix: {verdict.reason}"
    verdict = task.check_source(task.solution)
    assert verdict.passed, f"the solution fails: {verdict}"
    assert len(task.hints) >= 2 and task.tempting
    for reason, source in task.tempting.items():
        verdict = task.check_source(source)
        assert not verdict.passed, f"this tempting fix passes:\n{source}"
        assert verdict.reason == reason, f"this fix gets another's reason:\n{source}\n{verdict}"
        slip = isinstance(verdict.outcome.error, NameError | SyntaxError)
        assert not slip, f"this fix fails by accident:\n{source}\n{verdict}"

    for controls in every(WhatIf):
        shown = {controls.run(**choice).plain for choice in controls.combinations()}
        assert len(shown) > 1, "the controls change nothing"
    for stepper in every(Stepper):
        frames = {stepper.frame(number) for number in range(len(stepper.steps) + 1)}
        assert len(frames) == len(stepper.steps) + 1
