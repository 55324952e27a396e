"""What went wrong, decided once for each error: by the graph's state, or else by its text."""

import re
from collections.abc import Callable

from ...course import symptoms
from ...graph import internals
from ...graph.internals import GradFn
from ..facts import Failure, Site
from .history import Call, History, Pass, Raised


class Failures:
    def __init__(self, history: History, emit: Callable[[str, Raised], None]) -> None:
        self.history, self.emit = history, emit
        self._offered: tuple[int, str, Failure, bool] | None = None  # the last error; had evidence

    def forget(self) -> None:
        """A later error may be given the last one's id."""
        self._offered = None

    def offer(
        self,
        error: BaseException,
        site: Site,
        call: Call | None = None,
        backward: Pass | None = None,
    ) -> Failure | None:
        """To the watchers, at each level that the error passes, until one has something to note."""
        with self.history.guarded():
            text = str(error)
            if self._offered and self._offered[:2] == (id(error), text):
                *_, failure, done = self._offered
            else:
                cause = None
                with self.history.guarded():
                    if backward and isinstance(error, RuntimeError):
                        cause = _spoiled(backward, text) or _resized(backward, error, text)
                cause = cause or symptoms.cause(text)
                failure, done = Failure(cause, site, text), False
            if not done:
                with self.history.bearing_on(failure) as noted:
                    raised = Raised(error, text, failure.cause, site, call, backward)
                    if call or backward or not _from_elsewhere(error, text):
                        self.emit("failed", raised)
                    done = bool(noted)
                    self.history.note(failure)
            self._offered = (id(error), text, failure, done)
            return failure
        return None


def _from_elsewhere(error: BaseException, text: str) -> bool:
    """A worker's error comes with its traceback as text. The line that relays it is innocent."""
    relayed = type(error.__cause__).__name__.endswith("RemoteTraceback")
    return relayed or "Traceback (most recent call last)" in text


def _spoiled(backward: Pass, text: str) -> str | None:
    """The state of a saved tensor that stopped the pass.

    A bad state alone proves nothing: the pass may have freed that node itself, or never reached
    it. The one to blame raises this very error when it is read again, whatever the words are.
    """
    for node in backward.graph:
        for name, state, *_ in internals.saved_slots(node):
            if state in ("freed", "modified") and (said := _complaint(node, name)) and said in text:
                return state
    return None


def _complaint(node: GradFn, slot: str) -> str:
    name = slot.partition("[")[0]
    try:
        getattr(node, name if internals.function_of(node) else f"_saved_{name}", None)
    except RuntimeError as error:
        return str(error).partition("\n")[0]  # a C++ stack may follow
    return ""


def _resized(backward: Pass, error: BaseException, text: str) -> str | None:
    """A leaf's old shape is still expected, and the engine itself objects to one of its sizes."""
    link = error.__traceback__
    while link and link.tb_next:
        link = link.tb_next
    if not link or link.tb_frame.f_code.co_name != internals.ENGINE_ENTRY[1]:
        return None  # from a hook, or a backward written in Python
    if symptoms.cause(text) not in (None, "invalid-gradient"):
        return None
    sizes, words = set(map(int, re.findall(r"\d+", text))), set(re.findall(r"\w+", text))
    named = [edges for node, edges in backward.graph.items() if type(node).__name__ in words]
    fed = {target for edges in named for target, _ in edges}
    for node in backward.leaves.values():
        if (tensor := node.variable).is_nested or (named and node not in fed):
            continue
        grad = tensor.grad if backward.accumulates else None
        for old in (internals.expected_shape(node), None if grad is None else grad.shape):
            if old is not None and old != tensor.shape and (not old or sizes.intersection(old)):
                return "resized"
    return None
