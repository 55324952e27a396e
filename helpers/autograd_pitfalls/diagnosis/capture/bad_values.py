"""After a pass with NaN or inf in it: which node made that, and where did the forward pass?"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import torch
from torch import Tensor

from ...frames import locals_of
from ...graph import internals, walk
from ...graph.internals import GradFn
from ..facts import UNKNOWN, Operand, Operation, Site, Source
from . import sites, traits
from .flows import Flows, can_only_overflow, ranges
from .history import History, operation, origin

_HUGE = 1e6  # for a trained weight
# For operations that do not save their result: the operand to look at, and its bad entries.
_DOMAINS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    **dict.fromkeys(("Log", "Log2", "Log10"), ("self", lambda x: x <= 0)),
    **dict.fromkeys(("Acos", "Asin"), ("self", lambda x: x.abs() > 1)),
    "Log1P": ("self", lambda x: x <= -1),
    "Atanh": ("self", lambda x: x.abs() >= 1),
    "Acosh": ("self", lambda x: x < 1),
    "Div": ("other", lambda x: x == 0),
}


def birth(flows: Flows, paths: Collection[GradFn]) -> tuple[GradFn, Tensor] | None:
    """The first node to turn a finite gradient into a bad one that is not dropped further on,
    with the entries that are bad."""
    for node, (sent, received, _) in flows.of.items():
        if node in paths and received and not flows.is_bad(*received):
            for gradient, (target, _) in zip(sent, internals.edges_of(node), strict=False):
                if gradient is not None and target in paths and flows.is_bad(gradient):
                    return node, ~gradient.isfinite()
    return None


def describe(flows: Flows, node: GradFn, where: Tensor | None = None) -> Operation:
    """A node that saves only its result gets its input too, if the program still has that."""
    told, saved = flows.describe(node, where), flows.saved(node)
    if [item.name for item in saved] != ["result"]:
        return told
    maker, number = internals.edges_of(node)[0]
    held = (value for frame in sites.own_frames() for value in locals_of(frame).values())
    same = (t for t in held if type(t) is Tensor and maker and internals.grad_fn_of(t) is maker)
    given = getattr(maker, "variable", next((t for t in same if t.output_nr == number), None))
    if given is None:
        return told
    where = ~saved[0].values.isfinite() if where is None else where
    part = given.detach()[where] if where.shape == given.shape and where.any() else given
    return replace(told, operands=(Operand("self", *ranges([part])[0]), *told.operands))


def mask_over(flows: Flows, graph: walk.Graph, node: GradFn, bad: Tensor) -> Site | None:
    """The line that drops the entries which went bad, if the node got a zero for each of them."""
    received = flows.of[node].received[0].detach()
    if received[bad].any() if received.shape == bad.shape else received.all():
        return None
    users = reversed(walk.leading_to(graph, {node}))
    masks = (n for n in users if n is not node and operation(n) in traits.MASK.nodes)
    return next((origin(mask).site for mask in masks), None)


def in_weights(history: History, leaves: Iterable[GradFn]) -> tuple[Source, Tensor] | None:
    """A leaf that holds NaN, or else one that training has made huge."""
    tensors = [node.variable for node in leaves]
    sizes = [max(map(abs, ends)) for ends in ranges(tensors)]
    for tensor, size in zip(tensors, sizes, strict=True):
        leaf, name = history.leaf(tensor), history.name_of(tensor)
        # Weights that only grow make float16 overflow in a forward pass, long before they do.
        ruined = math.isnan(size) or math.isinf(size) and tensor.dtype == torch.float16
        if ruined and (leaf.optimizer or isinstance(tensor, torch.nn.Parameter)):
            writes = history.writes_after(tensor, 0)
            if writes and writes[-1].how == "step":
                return Source("stepped weights", writes[-1].site, name=name, value=size), tensor
            if math.isnan(size):
                site = writes[-1].site if writes else leaf.site
                return Source("weights", site, name=name), tensor
    for tensor, size in zip(tensors, sizes, strict=True):
        handed = history.leaf(tensor).optimizer
        if handed and size > _HUGE and history.step:
            site = handed.site if handed.site != UNKNOWN else history.memory(tensor).writes[-1].site
            return Source("growth", site, name=history.name_of(tensor), value=size), tensor
    return None


def in_forward(history: History, flows: Flows, start: GradFn) -> Source | None:
    """The earliest sign of a NaN or inf among what `start` was computed from."""
    clean: set[GradFn] = set()
    spoiled: set[GradFn] = set()
    for node, flow in flows.of.items():
        for name, values, maker, *_ in flow.saved:
            if maker is not node or name in ("result", "result0"):
                (spoiled if flows.is_bad(values) else clean).add(maker)
    clean -= spoiled  # of a node with several outputs
    for node in reversed(_behind(start, clean)):
        for _, values, maker, constant, whole in flows.saved(node):
            trained = isinstance(values, torch.nn.Parameter) and not constant  # -inf may be meant
            if maker is None and not trained and flows.is_bad(values):
                name = history.name_of(values) if whole else "a tensor"
                return Source("data", origin(node).site, name=name, value=flows.size(values))
        if (outside := _outside_domain(flows, node)) is not None:
            return Source("operation", origin(node).site, flows.describe(node, outside))
        if node in spoiled:
            return _nearest_suspect(flows, node, clean)
    return None


def _behind(start: GradFn, clean: Collection[GradFn]) -> list[GradFn]:
    """`start`, and what reaches it other than through a finite value, in the engine's order."""
    found, reached = [], {start}
    for node, edges in walk.in_engine_order([start]).items():
        if node in reached and edges:
            found.append(node)
            reached.update(target for target, _ in edges if target not in clean)
    return found


def _outside_domain(flows: Flows, node: GradFn) -> Tensor | None:
    operand, test = _DOMAINS.get(operation(node), ("", None))
    if type(node).__name__ == "PowBackward0":
        operand, test = "self", lambda x: ~x.pow(node._saved_exponent).isfinite()
    for name, values, *_ in flows.saved(node):
        if test and name == operand and not values.is_complex():
            return outside if (outside := test(values.detach())).any() else None
    return None


def _nearest_suspect(flows: Flows, spoiled: GradFn, clean: Collection[GradFn]) -> Source | None:
    """The output of `spoiled` is bad, and nothing saved before it is. Who can have made that?"""
    suspects = []
    for node in _behind(spoiled, clean):
        name = operation(node)
        if name in traits.MERGE.nodes:
            if any(target is None for target, _ in internals.edges_of(node)):
                suspects.append(node)
        elif not can_only_overflow(node) and (name not in (*_DOMAINS, "Pow") or node is spoiled):
            suspects.append(node)
    if not suspects:
        return None
    first, proved = suspects[0], len(suspects) == 1
    if operation(first) in traits.MERGE.nodes:
        return Source("data", origin(first).site, proved=proved, name="an operand with no graph")
    return Source("operation", origin(first).site, describe(flows, first), proved)
