"""The plain data for one step of a backward pass."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .values import Values

Port = tuple[int, int]  # a node's position in the snapshot, and which of its results is meant


class Saved(NamedTuple):
    """A tensor that a node held when it started."""

    name: str
    values: Values | None  # None if it is packed, freed or overwritten
    maker: Port | None = None  # None for a tensor with no node in the graph


class Memory(NamedTuple):
    """Bytes just as a node finishes, before it lets go. Each storage is counted once."""

    activations: int = 0  # saved tensors, apart from weights
    in_flight: int = 0  # gradients that it received and made, and those that wait for other nodes
    in_grad: int = 0  # the `.grad` of the graph's leaves


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    node: int  # its position in the snapshot
    incoming: tuple[Values | None, ...] = ()
    outgoing: tuple[Values | None, ...] | None = None  # None if the node did not finish
    grad: Values | None = None  # the leaf's .grad, once an AccumulateGrad has run
    hook: tuple[str, bool] | None = None  # (module, whether its full backward hook fired)
    freed: bool = False
    bytes_held: int = 0  # by the whole graph's saved tensors, after this step
    saved: tuple[Saved, ...] = ()  # for an AccumulateGrad, its leaf
    old_grad: Values | None = None  # the leaf's .grad just before
    frozen: bool = False  # the leaf has stopped requiring a gradient since the forward pass
    settings: tuple[tuple[str, Any], ...] | None = None  # that its rule needs; None if it has none
    outside: tuple[tuple[str, str], ...] = ()  # the `formulas.DOMAINS` that its input fell outside
    hooked: bool = False  # a hook may have changed `outgoing` or `grad`
    # For each incoming gradient, what was sent to it and in which step. Empty if that is not known.
    routes: tuple[tuple[tuple[int, Values], ...], ...] = ()
    memory: Memory = Memory()
