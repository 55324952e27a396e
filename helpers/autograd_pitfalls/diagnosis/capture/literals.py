"""Single numbers that a program spells out, such as the `torch.tensor(0.0)` of an empty batch."""

import weakref
from numbers import Number

from torch import Tensor, UntypedStorage

from ...graph.internals import storage_of
from ..facts import Site
from . import sites
from .history import Call
from .traits import COPY, FILLED


def is_spelled_out(call: Call) -> bool:
    if call.name not in COPY.calls or not call.args or type(call.args[-1]) not in (int, float):
        return call.name in FILLED.calls
    return _in_source(call.args[-1])


def _in_source(value: object) -> bool:
    """A number from `.item()` may equal one in the source, but is never the same object."""
    return any(value is constant for constant in next(sites.frames()).f_code.co_consts)


class Literals:
    def __init__(self) -> None:
        self.lines: weakref.WeakKeyDictionary[UntypedStorage, Site] = weakref.WeakKeyDictionary()

    def follow(self, call: Call) -> None:
        results = call.inputs if call.name in ("__setitem__", "data=") else call.outputs
        if not results or results[0].numel() != 1 or (storage := storage_of(results[0])) is None:
            return
        if is_spelled_out(call):
            self.lines[storage] = call.site
        elif self.lines:
            sources = list(map(self.line_of, call.inputs))
            numbers = (a for a in call.args if isinstance(a, Number) and not isinstance(a, int))
            if sources and sources[0] and all(sources) and all(map(_in_source, numbers)):
                self.lines[storage] = sources[0]
            else:
                self.lines.pop(storage, None)

    def line_of(self, tensor: object) -> Site | None:
        storage = storage_of(tensor) if isinstance(tensor, Tensor) else None
        return None if storage is None else self.lines.get(storage)
