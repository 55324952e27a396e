"""Follow what a collective made of a tensor with a graph, to see whether it goes into a loss."""

import weakref
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from ...graph import walk
from ...graph.internals import grad_fn_of, storage_of
from ..facts import UNKNOWN, CollectiveUsed, Leaf, Site
from . import traits
from .history import Call, Pass, Raised, origin, tensors_among
from .trail import takes_only_the_shape
from .watcher import Watcher

_IN_PLACE = __name__ + ".in_place"  # a second key of node.metadata


class Sent(NamedTuple):
    fact: CollectiveUsed  # should it come to be used
    leaves: frozenset[Leaf]  # behind what was sent


class Collectives(Watcher):
    calls = traits.COLLECTIVE_IN_PLACE.calls | traits.COLLECTIVE_INTO.calls

    def start(self) -> None:
        self.holding: weakref.WeakKeyDictionary[Any, frozenset[Sent]] = weakref.WeakKeyDictionary()
        self.any_sent = False  # until then, no graph need be searched
        self.cut_off: dict[CollectiveUsed, frozenset[Leaf]] = {}  # until the next step

    def call(self, call: Call) -> None:
        if getattr(call.func, "__module__", "") != "torch.distributed.distributed_c10d":
            return  # `gather` and `scatter` are operations on tensors too
        in_place = call.name in traits.COLLECTIVE_IN_PLACE.calls
        first = tensors_among(call.args[:1])
        rest = first if in_place else [t for t in call.inputs if all(t is not x for x in first)]
        sources, results = (first, rest) if call.name == "gather" else (rest, first)
        nodes = list(filter(None, map(grad_fn_of, sources)))
        if not nodes or not call.young or self.history.functions_running:
            for tensor in () if in_place else results:
                self.carry(tensor, frozenset())
            return
        if self.history.passes_running:
            return
        self.any_sent = True
        ends = filter(walk.is_leaf, walk.in_engine_order(nodes))
        leaves = frozenset(self.history.leaf(node.variable) for node in ends)
        scalar, grad_off = sources[0].numel() == 1, not torch.is_grad_enabled()
        fact = CollectiveUsed(call.name, call.site, UNKNOWN, in_place, scalar, grad_off)
        for tensor in results:
            if node := grad_fn_of(tensor):
                node.metadata[_IN_PLACE] = replace(fact, in_place=True), call.tick
            else:
                self.carry(tensor, frozenset([Sent(fact, leaves)]))

    def carry(self, tensor: Tensor, sent: frozenset[Sent]) -> None:
        if (storage := storage_of(tensor)) is not None:
            if sent:
                self.holding[storage] = sent
            else:
                self.holding.pop(storage, None)

    def held_by(self, tensors: list[Any]) -> frozenset[Sent]:
        storages = (storage_of(t) for t in tensors_among(tensors) if grad_fn_of(t) is None)
        return frozenset().union(*(self.holding.get(s, ()) for s in storages if s is not None))

    def any_call(self, call: Call) -> None:
        if not self.holding or takes_only_the_shape(call) or call.name in ("detach", "data"):
            return
        if not (sent := self.held_by(call.inputs)):
            return
        for tensor in call.inputs[:1] if call.name == "__setitem__" else call.outputs:
            if (node := grad_fn_of(tensor)) is None:
                self.carry(tensor, sent if tensor.is_floating_point() else frozenset())
            elif call.name in traits.JOIN.calls:  # this rank's part is being put back
                self.carry(tensor, frozenset())
            else:
                node.metadata[__name__] = sent

    def before_sample(self, backward: Pass) -> None:
        if not self.any_sent:
            return
        self.note_whole_loss(backward)
        for node, edges in backward.graph.items():
            for fact, leaves in node.metadata.get(__name__, ()):
                self.note(fact := replace(fact, used=origin(node).site))
                self.cut_off[fact] = leaves
            for target, _ in edges:
                fact, tick = target.metadata.get(_IN_PLACE, (None, 0)) if target else (None, 0)
                if fact and origin(node).tick > tick:
                    self.note(replace(fact, used=origin(node).site))

    def step(self, optimizer: Optimizer, parameters: dict[Leaf, Tensor], site: Site) -> None:
        for fact, leaves in list(self.cut_off.items()):
            held = leaves & parameters.keys()
            if starved := frozenset(leaf for leaf in held if parameters[leaf].grad is None):
                self.note(replace(fact, starved=starved))
            if held:
                del self.cut_off[fact]

    def failed(self, raised: Raised) -> None:
        if raised.cause == "no-graph" and raised.backward:
            self.note_whole_loss(raised.backward)

    def note_whole_loss(self, backward: Pass) -> None:
        for fact, _ in self.held_by(backward.roots):
            self.note(replace(fact, used=backward.mark.site, whole_loss=True))
