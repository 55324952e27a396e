"""Find the first pass or step at which a run parts from the solution's.

That tells a fault in the forward computation from one in the gradient or in the update.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .differences import Numbers, agree, difference, listed
from .runs import MANY_ROUTES, PASS, STEP, Event, History, Leaf, Run


class Parting(NamedTuple):
    event: Event | None  # if the runs never part, the last that both have
    sentences: list[str]
    in_pass: bool = False  # whether they are about what a pass computed


def parting(ours: Run, theirs: Run, tolerance: float) -> Parting:
    event = None
    for mine, other in zip(ours.events, theirs.events, strict=False):
        if mine.kind != other.kind:
            return Parting(event, ["Passes and steps do not come in the solution's order."])
        event = mine
        if event.failed or other.failed:
            continue
        said = next(_Pair(ours, theirs, event, other, tolerance).differences(), None)
        if said == []:
            return Parting(event, [])
        if said:
            first = f"The first difference from the solution is in {event}: {said[0]}"
            return Parting(event, [first, *said[1:]], event.kind == PASS)
    same = _all_compared(ours, theirs)
    return Parting(event, ["The passes themselves give the solution's gradients."] * same)


def _all_compared(ours: Run, theirs: Run) -> bool:
    """Whether each gradient of each of the solution's passes has a counterpart in our run."""
    if ours.transformed or theirs.transformed or len(ours.events) != len(theirs.events):
        return False
    passes = [(a, b) for a, b in zip(ours.events, theirs.events, strict=True) if a.kind == PASS]
    for mine, other in passes:
        meant = {name for name, leaf in other.leaves.items() if leaf.sent is not None}
        if mine.failed or other.failed or not meant or meant - mine.leaves.keys():
            return False
    return bool(passes)


def _next(run: Run, event: Event, name: str) -> History:
    """What next befalls a parameter, if anything does."""
    history = run.history(name)
    return history[[past for past, _ in history].index(event) + 1 :][:1]


def _scaled(ours: Any, theirs: Any) -> bool:
    """Whether one loss is the other times a large power of two, as under loss scaling."""
    if ours.size != 1 or theirs.size != 1:
        return False
    doublings = np.log2(np.abs(theirs.sum() / ours.sum()))
    return bool(abs(doublings) > 5 and abs(doublings - np.round(doublings)) < 0.01)


class _Pair(NamedTuple):
    ours: Run
    theirs: Run
    event: Event
    other: Event
    tolerance: float

    def differences(self) -> Iterator[list[str]]:
        """Each in a sentence or two, or in none if the ledger has the words for it."""
        for name, a, b in self._leaves():
            if how := self._differs(a.value, b.value):
                start = self.ours.history(name)[0][1].value
                if start is not a.value and (moved := self._moved(start, a.value, b.value)):
                    yield [f"the change in `{name}` so far {moved}."]
                yield [f"the value of `{name}` {how}."]
        yield from self._in_step() if self.event.kind == STEP else self._in_pass()

    def _in_step(self) -> Iterator[list[str]]:
        for name in self.other.leaves:
            if name not in self.event.leaves and name in self.ours.names:
                yield [f"the optimizer does not hold `{name}`, so this step does not move it."]
        for name, a, b in self._leaves():
            if how := self._differs(a.held, b.held):
                yield [f"the `.grad` of `{name}` {how}."]
        for name, a, b in self._leaves():
            if self._differs(a.after, b.after) and (how := self._moved(a.value, a.after, b.after)):
                cause = "The optimizer's settings or state may differ."
                yield [f"`{name}` has the right gradient, but its update {how}. {cause}"]

    def _in_pass(self) -> Iterator[list[str]]:
        known = self.event.loss is not None and self.other.loss is not None
        if known and _scaled(self.event.loss, self.other.loss):
            yield []  # the two passes are not comparable, and neither is wrong for that
        if known and (how := self._differs(self.event.loss, self.other.loss)):
            yield [f"the forward value itself, from which backward starts, {how}.", *self._stale()]
        leaves = [(name, a, b) for name, a, b in self._leaves() if self._matters(name)]
        right = [f"`{name}`" for name, a, b in leaves if not self._differs(a.sent, b.sent)]
        for name, a, b in leaves:
            if how := self._differs(a.sent, b.sent):
                what = "no gradient" if a.sent is None else f"a gradient that {how}"
                joint = "yet" if " but " in what else "but"
                text = f"{f'the forward value is right, {joint} ' * known}`{name}` gets {what}."
                text += f" The gradient of {listed(right)} is right." if right else ""
                yield [text, *_causes(name, a, b)] if self.ours.gradients(name) else []
        for name, a, b in leaves:
            unstored = a.after is None and b.after is not None and b.held is None
            if unstored and all(leaf.empty for _, leaf in _next(self.ours, self.event, name)):
                what = f"not stored in the `.grad` of `{name}` by this pass"
                yield [f"the right gradient is computed, but {what}."]
            if b.recorded and not a.recorded:
                what = "has the right value but no graph, so it cannot be differentiated in turn"
                yield [f"the gradient for `{name}` {what}."]

    def _leaves(self) -> list[tuple[str, Leaf, Leaf]]:
        ours = self.event.leaves
        return [(name, ours[name], b) for name, b in self.other.leaves.items() if name in ours]

    def _differs(self, a: Numbers | None, b: Numbers | None) -> str | None:
        if b is None or agree(a, b, self.tolerance):
            return None
        return difference(a, b, self.tolerance, "the solution's")

    def _moved(self, start: Numbers | None, a: Numbers | None, b: Numbers | None) -> str | None:
        if start is None or a is None or b is None or not start.shape == a.shape == b.shape:
            return None
        return self._differs(a - start, b - start)

    def _matters(self, name: str) -> bool:
        """False for a gradient that the solution gets in passing, and no step of it uses."""
        later = _next(self.theirs, self.other, name)
        used = not self.theirs.history(name, STEP) or any(not leaf.empty for _, leaf in later)
        return used and self.other.leaves[name].sent is not None

    def _stale(self) -> Iterator[str]:
        for last in self.ours.events:
            before = (last.kind, last.number + 1) == (PASS, self.event.number)
            if before and agree(last.loss, self.event.loss, 0):
                for name, leaf in last.leaves.items():
                    if not agree(self.event.leaves.get(name, leaf).value, leaf.value, 0):
                        yield (
                            f"It is the same as in the pass before, though `{name}` has changed. "
                            "So it may be last step's, built on something that is out of date."
                        )
                        return


def _causes(name: str, ours: Leaf, theirs: Leaf) -> Iterator[str]:
    routes = (
        f"Routes from the loss to `{name}`: {ours.routes} in your graph, {theirs.routes} in the "
        "solution's."
    )
    if ours.sent is not None and not np.isfinite(ours.sent).all():
        yield "A slope may be infinite or too large, or backward may be multiplying a NaN by zero."
    elif 0 < ours.routes < theirs.routes < MANY_ROUTES:
        cuts = "`detach()`, `.item()`, `.data` or `no_grad`"
        yield f"{routes} So it may get only part of its gradient, as after {cuts}."
    elif 0 < theirs.routes < ours.routes < MANY_ROUTES:
        yield f"{routes} So the gradient may be flowing through what should be a constant."
