"""Say what a wrong attempt did, from its run and the solution's. Nothing here runs code.

Each sentence reports something that was seen. A cause that was not seen is worded as possible.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ...course import symptoms
from ...graph.model import Snapshot
from ...pictures.text import counted, error_text, shape_text
from . import ledger
from .differences import Raised, agree, difference, listed
from .judging import Outcome
from .parting import parting
from .runs import PASS, STEP, Event, Run
from .watching import MOST_ELEMENTS, MOST_EVENTS

_NO_GRAPH = {
    "float": "a Python number, which has no graph",
    "constant": "a tensor with no graph",
    "leaf": "a new leaf, where a gradient stops",
}
# Slips that are not about autograd, and so are not in the course's table of symptoms.
_SLIPS = {
    "^NameError|^UnboundLocalError": "A name is used before it is defined. It may be misspelt.",
    "NoneType": "Something that the failing line uses is `None`.",
    "has no setter": "The line assigns to a property, which computes its value and stores none.",
    "^AttributeError": "A value lacks the attribute that is asked of it. It may be of another type "
    "than the line expects, or the attribute was never set.",
    "must match the size|shapes cannot be multiplied|size mismatch": "Two shapes do not fit.",
    "values to unpack": "There are not as many values as names to unpack them into.",
    "^TypeError": "A call or an operator was given something that it cannot take.",
    "": "Nothing can be compared until the code runs to its end. The error is shown below.",
}


class Moment(NamedTuple):
    """The graph that is worth looking at, and when it was taken."""

    moment: str
    snapshot: Snapshot
    stop: bool = True  # whether a pass is meant to use it


def explain(
    ours: Outcome, solved: Outcome | None, expected: Mapping[str, Any], tolerance: float
) -> tuple[list[str], Moment | None]:
    """`solved` is a passing run of the solution, if there is one."""
    theirs = solved.run if solved else Run(whole=False)
    comparable = ours.run.whole and theirs.whole
    if ours.run.transformed or theirs.transformed:  # the passes that were seen may not be all
        comparable &= len(ours.run.events) == len(theirs.events)
    turn = None
    if ours.error:
        said = [*_error(ours.error, ours.run if uses_autograd(ours, solved) else Run(whole=False))]
    else:
        said = [*_values(ours, theirs if comparable else Run(), expected, tolerance)]
        if comparable:
            turn, first, in_pass = parting(ours.run, theirs, tolerance)
            faults = [*islice(ledger.faults(ours.run, theirs), 3)]
            if (ran := _counts(ours.run)) != (meant := _counts(theirs)):
                said.append(f"In all, your code runs {ran}, and the solution {meant}.")
            elif in_pass or not faults:  # at a step, the ledger has said it better
                said += first
            said += faults
    said += _variables(ours, theirs)
    passes = [event for event in ours.run.events if event.kind == PASS]
    if [event.own for event in passes[:2]] == [False, True] and re.search(r"pass \d", str(said)):
        said.append(
            "Passes are counted from the exercise's own first one: yours begin with pass 2."
        )
    elif not (ours.error or any(e.own for e in passes)) and re.search(r"pass (?!1\b)\d", str(said)):
        said.append("The passes are the exercise's own, counted over all that it tries.")
    if not ours.run.whole:
        said.append(
            f"The check could not follow the whole run. It follows up to {MOST_EVENTS} calls, "
            "passes or steps, one at a time, on ordinary tensors of up to "
            f"{MOST_ELEMENTS:,} elements."
        )
    return said, _moment(ours, turn)


def uses_autograd(ours: Outcome, solved: Outcome | None) -> bool:
    """If neither run does, to speak of passes and graphs would only confuse."""
    return not solved or any(run.events or run.graph for run in (ours.run, solved.run))


def explain_unwatched(ours: Outcome, expected: Mapping[str, Any], tolerance: float) -> list[str]:
    """What can be said of a run from its end alone."""
    if ours.error:
        return [*_error(ours.error, Run(whole=False))]
    return [*_values(ours, Run(), expected, tolerance)]


def _counts(run: Run) -> str:
    """The passes and steps that the attempt began itself."""
    passes, steps = (sum(e.own and e.kind == kind for e in run.events) for kind in (PASS, STEP))
    words = f"{passes or 'no'} {PASS}{'es' * (passes > 1)}"
    return f"{words} and {counted(steps, STEP)}" if steps else words


def _error(error: BaseException, run: Run) -> Iterator[str]:
    last = run.events[-1] if run.events else None
    if not run.whole or run.transformed:
        yield f"It stopped with `{type(error).__name__}`."
    elif last and last.failed:
        done = [str(event) for event in run.events[-3:-1] if not event.failed]
        yield f"It stopped in {last}" + (f", after {listed(done)}." if done else ".")
    else:
        yield f"It stopped {f'after {last}' if last else 'before any backward pass had finished'}."
    text = error_text(error)
    known = [symptom.meaning for symptom in symptoms.matching(text) if symptom.certain]
    yield (known or [meaning for sign, meaning in _SLIPS.items() if re.search(sign, text)])[0]
    if symptoms.cause(text) == "no-derivative":
        return  # a second derivative is meant to lead back into the first pass's graph
    if run.whole and last and last.failed and last.graph:
        yield from _state(last, last.graph)


def _state(event: Event, graph: Snapshot) -> Iterator[str]:
    """What was wrong with a graph before the pass that failed on it."""
    if (blocked := graph.blocked_at) is not None:
        node = graph.nodes[blocked]
        slot = next(slot for slot in node.saved if slot.state in ("freed", "modified"))
        what = f"`{slot.variable}`" if slot.variable else "a tensor"
        fate = "freed" if slot.state == "freed" else "overwritten in place"
        what = "the in-place step that it wraps" if slot.name == "in-place step" else what
        yield f"`{node.name}` saved {what}, which was {fate} before this pass began."
    if event.earlier:
        i = next((i for i in event.earlier if graph.nodes[i].results), next(iter(event.earlier)))
        node = graph.nodes[i]
        what = f"`{node.results[0].name}`" if node.results else f"the node `{node.name}`"
        yield f"This pass leads back to {what}, which pass {event.earlier[i]} had in its graph too."
    for node in (graph.nodes[i] for i in graph.stale):
        if node.leaf:
            yield (
                f"`{node.leaf.name}` has shape {shape_text(node.leaf.shape)} now, but its "
                f"`AccumulateGrad` was made for {shape_text(node.expects)}."
            )


def _values(
    ours: Outcome, theirs: Run, expected: Mapping[str, Any], tolerance: float
) -> Iterator[str]:
    for label, value in expected.items():
        if label not in ours.observed:
            yield f"{label}: the trial gave no value for it."
        elif not agree(seen := ours.observed[label], value, tolerance):
            how = ledger.mistaken_for(label, seen, value, theirs, tolerance)
            if seen is None and "grad" in label and not isinstance(value, Raised):
                how = "is `None`, where a gradient is expected"
            yield f"{label}: yours {how or difference(seen, value, tolerance)}."


def _variables(ours: Outcome, theirs: Run) -> Iterator[str]:
    returned, kinds = ours.run.returned, ours.run.variables
    odd = returned if ours.error else returned == "nothing"
    if odd and theirs.returned not in (None, "nothing", returned):
        yield f"Your code returned {returned}. The solution returns {theirs.returned}."
    if not returned and not any(event.failed for event in ours.run.events):
        return  # it stopped part of the way, so its variables have no final values
    cut = [
        f"Your `{name}` ends up as {_NO_GRAPH[kind]}. The solution's `{name}` has a graph."
        for name, kind in kinds.items()
        if kind in _NO_GRAPH and theirs.variables.get(name) == "recorded"
    ]
    yield from cut[:1]
    if _lacked_a_graph(ours) and (whole := [f"`{n}`" for n, k in kinds.items() if k == "recorded"]):
        yield f"There is still a graph behind your {listed(whole[:6])}."


def _lacked_a_graph(ours: Outcome) -> bool:
    last = ours.run.events[-1] if ours.error and ours.run.events else None
    return bool(last and last.failed and last.graph and not last.graph.outputs[-1].requires_grad)


def _moment(ours: Outcome, turn: Event | None) -> Moment | None:
    run = ours.run
    passes = [event for event in run.events if event.graph and event.graph.nodes]
    last = run.events[-1] if run.events else None
    if _lacked_a_graph(ours):
        return Moment("which does not reach the loss", run.graph, False) if run.graph else None
    if ours.error and last and last.failed and last.graph and last.graph.nodes and run.whole:
        return Moment(f"at the start of {last}, which failed", last.graph)
    if run.graph and not run.returned:
        return Moment("when your code raised", run.graph, stop=False)
    for event in reversed(passes):
        if event.graph and (not turn or run.events.index(event) <= run.events.index(turn)):
            return Moment(f"at the start of {event}", event.graph)
    return Moment("when your code returned", run.graph) if run.graph else None
