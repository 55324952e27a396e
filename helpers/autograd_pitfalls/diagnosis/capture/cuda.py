"""What only a GPU does: graphs of kernels, checks inside kernels, and cuDNN's recurrent layers."""

import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from ...course import symptoms
from ...frames import running_module
from ...graph import internals
from ..facts import UNKNOWN, RanInEvalMode, Site
from . import scopes, sites, traits
from .history import Call, Raised, origin
from .patching import Original, patched
from .watcher import Patch, Watcher

_CAPTURED = "The inside of a CUDA graph was not recorded."
_REPLAYED = (
    "Nothing was recorded from the first replay of a CUDA graph on. Diagnose the same steps "
    "without the graph."
)
_ASSERTED = (
    "A check failed inside a GPU kernel, perhaps on an earlier line, and no value can be read "
    "after that. Diagnose it on the CPU, where that line raises an ordinary error."
)


class Graphs(Watcher):
    """A capture computes nothing: our reads would spoil it, and our kernels would stay in it."""

    def start(self) -> None:
        self.paused = ExitStack()

    def patches(self) -> Iterable[Patch]:
        yield torch.cuda.CUDAGraph, "capture_begin", self._begin
        yield torch.cuda.CUDAGraph, "replay", self._replay

    def _begin(self, original: Original, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        if not sites.within("torch._inductor"):  # which has a note of its own
            self.history.remark(_CAPTURED)
        self.paused.enter_context(internals.aside())
        ending = patched(torch.cuda.CUDAGraph, "capture_end", self._end, lambda: True)
        self.paused.enter_context(ending)

    def _end(self, original: Original, graph: Any) -> None:
        with self.paused:
            original(graph)

    def _replay(self, original: Original, graph: Any) -> None:
        """Inside a node it is one more operation. Outside, it may hold passes and steps, and what
        is left of the loop would look like a fault."""
        scope = scopes.now.scope
        if not (scope.functions or scope.compiled or sites.passes):
            self.history.remark(_REPLAYED)
            self.paused.enter_context(internals.aside())
        original(graph)

    def flush(self) -> None:
        self.paused.close()


class Asserts(Watcher):
    def failed(self, raised: Raised) -> None:
        if raised.cause == "device-assert":
            self.history.remark(_ASSERTED)

    def tally(self) -> None:
        """Every call to the device repeats that error, ours too."""
        for part, fault in list(self.history.faults.items()):
            if symptoms.cause(fault) == "device-assert":
                del self.history.faults[part]
                self.history.remark(_ASSERTED)


class Recurrent(Watcher):
    calls = traits.RECURRENT.calls

    def start(self) -> None:
        self.switched: weakref.WeakKeyDictionary[Any, Site] = weakref.WeakKeyDictionary()

    def patches(self) -> Iterable[Patch]:
        yield nn.RNNBase, "train", self._train

    def _train(self, original: Original, layer: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        result = original(layer, *args, **kwargs)
        with self.history.guarded():
            self.switched[self.history.module(layer)] = sites.here()
        return result

    def call(self, call: Call) -> None:
        node = internals.grad_fn_of(call.outputs[0])
        if node and (layer := running_module(nn.RNNBase)) is not None and not layer.training:
            node.metadata[__name__] = self.switched.get(self.history.module(layer), UNKNOWN)

    def failed(self, raised: Raised) -> None:
        if raised.cause != "rnn-in-eval" or not raised.backward:
            return
        for node in raised.backward.graph:
            if switched := node.metadata.get(__name__):
                self.note(RanInEvalMode(switched, origin(node).site, raised.site))
                return
