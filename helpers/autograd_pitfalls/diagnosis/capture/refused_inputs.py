"""Losses and gradients that PyTorch refuses outside any pass. The traceback still has them."""

import traceback
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from ...frames import locals_of
from ...graph import internals, walk
from ...graph.internals import GradFn
from ..facts import HalfUnscaled, LayoutRefused, NotOneRealNumber, Site, UnscaledAgain
from . import births, sites, traits
from .history import Raised, held_by, operation, origin, spread_origins
from .patching import Original
from .watcher import Patch, Watcher


def variables(error: BaseException, name: str, function: str | None = None) -> Iterator[Any]:
    """A variable's values in PyTorch's own frames of a traceback, from the inside out."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        wanted = sites.package_of(frame) == "torch" and function in (None, frame.f_code.co_name)
        if wanted and name in (values := locals_of(frame)):
            yield values[name]


class RefusedInputs(Watcher):
    def start(self) -> None:
        self.unscaled: weakref.WeakKeyDictionary[Optimizer, Site] = weakref.WeakKeyDictionary()

    def patches(self) -> Iterable[Patch]:
        yield torch.amp.GradScaler, "unscale_", self._unscale

    def _unscale(self, original: Original, scaler: Any, optimizer: Optimizer) -> None:
        original(scaler, optimizer)
        with self.history.guarded():
            self.unscaled[optimizer] = sites.here()

    def failed(self, raised: Raised) -> None:
        error, site = raised.error, raised.site
        if raised.cause in ("non-scalar", "complex-loss"):
            for loss in variables(error, "out", "_make_grads"):
                graph = walk.in_engine_order([root := walk.node_of(loss)])
                spread_origins(graph)
                shape = tuple(loss.shape) if raised.cause == "non-scalar" else ()
                self.note(NotOneRealNumber(shape, origin(root).site, _unreduced_term(root), site))
        elif raised.cause in ("sparse-gradient", "sparse-operation", "dense-gradient"):
            self.find_layout(raised, sparse=raised.cause != "dense-gradient")
        elif raised.cause == "scaler-float16":
            for tensor in variables(error, "param", "_unscale_grads_"):
                births.learn_names(self.history)
                leaf = self.history.leaf(tensor)
                self.note(HalfUnscaled(leaf, leaf.cast_at or leaf.site, site))
        elif raised.cause == "scaler-order":
            optimizer = next(variables(error, "optimizer"), None)
            self.note(UnscaledAgain(optimizer and self.unscaled.get(optimizer), site))

    def find_layout(self, raised: Raised, sparse: bool) -> None:
        owners = variables(raised.error, "self")
        if optimizer := next((x for x in owners if isinstance(x, Optimizer)), None):
            by = type(optimizer).__name__
            tensors = held_by(optimizer)
        else:
            by = "clip_grad_norm_"
            tensors = next(variables(raised.error, "parameters", by), [])
        for tensor in tensors:
            if tensor.grad is not None and tensor.grad.is_sparse == sparse:
                tables = (
                    module.sparse
                    for module in list(self.history.modules)
                    if isinstance(module, nn.Embedding | nn.EmbeddingBag)
                    and module.weight is tensor
                )
                leaf = self.history.leaf(tensor)
                self.note(LayoutRefused(leaf, sparse, next(tables, None), by, raised.site))
                return


def _unreduced_term(node: GradFn) -> Site | None:
    """Follow a sum back for as long as only one of its terms is more than a single number."""
    site = None
    while operation(node) in traits.ARITHMETIC.nodes:
        terms = [target for target, _ in internals.edges_of(node) if target is not None]
        wide = [t for t in terms if any(size != 1 for size in internals.expected_shape(t) or ())]
        if len(wide) != 1 or walk.is_leaf(wide[0]):
            break
        if len(terms) > 1 or origin(node).site.inside:  # a framework only scales it
            site = origin(wide[0]).site
        node = wide[0]
    return site
