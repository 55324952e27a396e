"""Follow one parameter through a run: what reached its `.grad`, and what a step then used."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from .differences import agree, listed, numbers
from .runs import PASS, STEP, History, Run


def faults(ours: Run, theirs: Run) -> Iterator[str]:
    """For each parameter, the first thing that befalls it in our run and not in the solution's."""
    names: dict[str, list[str]] = defaultdict(list)
    for name in theirs.names:
        meant = dict(_habits(theirs.history(name)))
        habits = (text for kind, text in _habits(ours.history(name)) if kind not in meant)
        if sentence := next(chain(_omissions(ours, theirs, name), habits), None):
            names[sentence].append(f"`{name}`")
    for sentence, group in names.items():
        yield sentence.format(listed(group, "or" if sentence.startswith("No") else "and"))


def _omissions(ours: Run, theirs: Run, name: str) -> Iterator[str]:
    kinds = {event.kind for event in ours.events}
    if theirs.gradients(name) and PASS not in kinds:
        yield "No backward pass ran, so none reached {}."
    if name not in ours.names:
        return  # the attempt may know it by another name
    if theirs.gradients(name) and not ours.gradients(name):
        if any(leaf.routes for _, leaf in ours.history(name)):
            yield "No backward pass sends a gradient to {}, although the graph leads there."
        why = "The path from the loss may be cut, or `requires_grad` may be off."
        yield f"No backward pass sends a gradient to {{}}. {why}"
    if theirs.history(name, STEP):
        if STEP in kinds and not ours.history(name, STEP):
            values = [leaf.value for _, leaf in ours.history(name)]
            moved = not all(agree(value, values[0], 0) for value in values)
            so = "though something else changes it" if moved else "so no step applies the gradient"
            yield f"No optimizer that takes a step holds {{}}, {so}."
        return
    meant = {event.number for event, leaf in theirs.history(name) if not leaf.empty}
    passes = ours.history(name)
    for (_, before), (event, leaf) in zip(passes, passes[1:], strict=False):
        if leaf.empty and event.number in meant and before.after is not None:
            yield f"Before {event}, the `.grad` of {{}} is emptied. In the solution it adds up."


def _habits(history: History) -> Iterator[tuple[str, str]]:
    """Account for `.grad`: which passes' gradients it holds, and which of them a step has used."""
    holds: list[int] = []
    used: set[int] = set()
    lost = left = value = None
    steps = [leaf for event, leaf in history if event.kind == STEP]
    for event, leaf in history:
        if leaf.empty:
            lost, holds = max(set(holds) - used, default=lost), []
        elif not agree(leaf.held, left, 1e-6):
            holds = []  # edited by hand, so what it holds is not known
        if not agree(leaf.value, value, 0):
            lost = None  # this may be a new tensor under the old name
        left, value = leaf.held, leaf.after if event.kind == STEP else leaf.value
        start = f"In {event}, the `.grad` of {{}}"
        if event.kind == PASS:
            lost = lost if leaf.sent is None else None
            if leaf.sent is not None and leaf.sent.any() and not agree(leaf.after, left, 0):
                if holds and not steps:
                    why = f"it still holds that of {_passes(holds)}"
                    yield "adds", f"{start} is a running sum: {why}."
                holds, left = [*holds, event.number], leaf.after
            continue
        if leaf.empty and lost:
            how = "cleared" if leaf.held is None else "cleared or scaled to zero"
            yield "cleared", f"{start} is empty: it was {how} after {_passes([lost])} filled it."
        elif leaf.held is None and leaf is steps[0] and history[-1][1].sent is not None:
            late = " So the next one gets last step's gradient." * any(not s.empty for s in steps)
            yield "early", f"{start} is still `None`: that step comes before its pass.{late}"
        elif holds and used.issuperset(holds):
            yield "stale", f"{start} is last step's: no pass has added to it since."
        elif used.intersection(holds):
            why = "It was not emptied after an earlier step had used it."
            yield "running", f"{start} is a running sum, of {_passes(holds)}. {why}"
        elif len(holds) > 1:
            yield "mixed", f"{start} holds the gradients of {_passes(holds)}, added up."
        used.update(holds)


def _passes(holds: list[int]) -> str:
    if len(holds) > 4:
        return f"{len(holds)} backward passes"
    return f"backward pass{'es' * (len(holds) > 1)} {listed([str(n) for n in holds])}"


def mistaken_for(label: str, seen: Any, expected: Any, theirs: Run, tolerance: float) -> str | None:
    """If `expected` is a value or a gradient in the solution's run, which other one `seen` is."""
    if (value := numbers(seen)) is None or (wanted := numbers(expected)) is None:
        return None
    for name in filter(theirs.history, theirs.names):
        last, leaf = theirs.history(name)[-1]
        stepped_to = last.kind == STEP and agree(leaf.after, wanted, tolerance)
        is_value = stepped_to or (f"`{name}`" in label and "grad" not in label)
        if is_value and agree(value, theirs.history(name)[0][1].value, 0):
            return "is still the value that it started with: it has not moved"
        parts = theirs.gradients(name)
        sent = list(parts.values())
        if len(sent) < 2 or not value.any() or len({part.shape for part in sent}) > 1:
            continue
        total, options = sum(sent[1:], sent[0]), {}
        if agree(wanted, sent[-1], tolerance):
            options["is last step's: it equals what the solution gets one pass earlier"] = sent[-2]
            options[f"is a running sum: it equals all {len(sent)} gradients added up"] = total
        elif agree(wanted, total, tolerance):
            words = "is only part of a sum: it equals what the solution's pass {} alone adds"
            options = {words.format(number): part for number, part in parts.items()}
        for words, candidate in options.items():
            if agree(value, candidate, 1e-4):
                return words
    return None
