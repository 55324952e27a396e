"""A custom backward that is differentiated in its turn, and was not written for that."""

import weakref
from dataclasses import replace
from typing import Any

from torch import Tensor

from ...graph import internals
from ...graph.internals import storage_of
from ..facts import FirstOrderOnly, Site
from . import private, sites, traits
from .history import Call, Pass, Raised, tensors_among
from .trail import takes_only_the_shape
from .watcher import Watcher


class SecondDerivatives(Watcher):
    """A flaw is harmless until someone differentiates the gradient, so it waits on that node."""

    def start(self) -> None:
        self.recording = False  # whether a pass with create_graph=True is running
        self.flaw: FirstOrderOnly | None = None  # met by that pass
        # Storages that a forward computed from its inputs, unrecorded; and where it saved them.
        self.derived: weakref.WeakKeyDictionary[Any, tuple[str, Site] | None]
        self.derived = weakref.WeakKeyDictionary()

    def is_derived(self, tensor: Tensor) -> bool:
        return (storage := storage_of(tensor)) is not None and storage in self.derived

    def any_call(self, call: Call) -> None:
        running = self.history.functions_running
        if not (running or self.recording):
            return
        if call.name in traits.FLAT.calls or takes_only_the_shape(call):
            return
        results = [t for t in call.outputs if t.is_floating_point() or t.is_complex()]
        if running:
            if any(t.requires_grad or self.is_derived(t) for t in call.inputs):
                for storage in map(storage_of, results):
                    if storage is not None:
                        self.derived.setdefault(storage, None)
        elif results and self.history.passes_running:
            for tensor in filter(self.is_derived, call.inputs):
                if not tensor.requires_grad and (saved := self.derived[storage_of(tensor)]):
                    self.flaw = self.flaw or FirstOrderOnly(*saved, used=call.site)

    def ctx_set(self, ctx: Any, name: str, value: object, site: Site) -> None:
        function = internals.function_of(ctx)
        if function and sites.called_by_user():  # `save_for_backward` sets an attribute too
            for tensor in filter(self.is_derived, tensors_among([value])):
                if sites.is_users(function.forward):  # and not the compiler's
                    self.derived[storage_of(tensor)] = (function.__name__, site)

    def before_backward(self, backward: Pass) -> None:
        self.recording, self.flaw = backward.mark.create_graph and backward.sampled, None
        for function in map(internals.function_of, backward.graph if self.recording else ()):
            marked = function and private.is_once_differentiable(function)
            if marked and (lines := sites.of_function(function.backward)):
                decorator = Site(lines[0].file, lines[0].line - 1)
                self.flaw = FirstOrderOnly(function.__name__, decorator)
        if backward.sampled:
            self.look_for_flawed_gradients(backward)

    def after_backward(self, backward: Pass) -> None:
        self.recording = False
        if self.flaw:
            flaw = replace(self.flaw, first=backward.mark.site)
            for node in map(internals.grad_fn_of, backward.gradients):
                if node is None:  # create_graph=True asked for a graph, and the flaw left none
                    self.note(flaw)
                else:
                    node.metadata[__name__] = flaw

    def failed(self, raised: Raised) -> None:
        if raised.backward:
            self.recording = False
            if raised.cause == "once-differentiable":
                self.look_for_flawed_gradients(raised.backward)

    def look_for_flawed_gradients(self, backward: Pass) -> None:
        """In the whole graph: a flaw may be the very reason that a part is not going to run."""
        for node in backward.whole:
            if flaw := node.metadata.get(__name__):
                self.note(replace(flaw, second=backward.mark.site))
