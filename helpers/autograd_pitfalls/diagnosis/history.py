"""What the recorder remembers, and the events that it hands to the rules.

Each memory is attached to the thing it is about (a node, a storage, a leaf, a module) and dies
with it. So nothing is kept alive, and a long run takes no more memory than a short one.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..graph import internals
from ..graph.internals import GradFn, storage_of
from ..graph.model import State
from ..graph.names import tensors_in
from ..graph.walk import Graph
from .sites import UNKNOWN, Site, passes

clock = count(1)  # every `tick` below is a reading of it
_ORIGIN, _RAN = "autograd_pitfalls.origin", "autograd_pitfalls.ran"  # keys of node.metadata


class Origin(NamedTuple):
    site: Site
    tick: int
    first_node: int = 0  # the sequence number from which the same call made other nodes
    round: "Round | None" = None
    callers: tuple[tuple[CodeType, int], ...] = ()  # the user's stack, in the first rounds only


class Round:
    """The time between two parameter updates. It lives as long as any node made in it."""


class Write(NamedTuple):
    site: Site
    tick: int
    how: str  # the operation's name, or "step"
    module: Site | None = None  # where the layer with inplace=True was made


@dataclass(eq=False)
class Birth:
    """Of a module or a leaf."""

    site: Site = UNKNOWN
    tick: int = 0
    by_user: bool = False  # and not inside a library's own model
    in_module: bool = False  # while one of the user's modules was being built
    label: str = ""
    parent: "Birth | None" = None

    @property
    def root(self) -> "Birth":
        return self.parent.root if self.parent else self

    @property
    def name(self) -> str:
        return f"{self.parent.name}.{self.label}" if self.parent else self.label


@dataclass(eq=False)
class Leaf(Birth):
    optimizer: Origin | None = None  # where it was handed to one


@dataclass(eq=False)
class Memory:
    """Of one storage."""

    writes: list[Write] = field(default_factory=list)
    leaf: Leaf | None = None  # whose values it holds
    # Whose gradients, and where. cuDNN's RNNs and DDP's buckets put many in one storage.
    grads: dict[Leaf, range] = field(default_factory=dict)

    def grads_under(self, tensor: Tensor) -> list[Leaf]:
        part = extent(tensor) if self.grads else range(0)
        return [k for k, at in self.grads.items() if at.start < part.stop and part.start < at.stop]


@dataclass(frozen=True, eq=False)
class Mark:
    """What a backward pass leaves on each node that it ran."""

    site: Site
    stack: tuple[Site, ...]
    tick: int
    step: int  # how many rounds of parameter updates came before
    retain_graph: bool
    create_graph: bool


@dataclass(slots=True)
class Call:
    """A torch function that has just run. A property is named "data", and its setter "data="."""

    name: str
    func: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Tensor]
    site: Site
    tick: int
    layer: Site | None = None  # where the layer was made, if it runs with inplace=True
    result: Any = None
    outputs: Sequence[Tensor] = ()


@dataclass
class Pass:
    mark: Mark
    roots: list[Any]
    inputs: list[Any]
    accumulates: bool  # backward(), as opposed to autograd.grad()
    whole: Graph  # everything behind the roots
    graph: Graph  # the nodes that will run, in order
    earlier: dict[GradFn, Mark]  # those that have run before
    leaves: dict[Leaf, GradFn]  # with their AccumulateGrad
    sampled: bool  # worth costly checks: one of the first few from its line, or a rare later one
    nested: bool  # inside another pass, as reentrant checkpoints run
    hooks: ExitStack = field(default_factory=ExitStack)  # removed when the pass ends
    results: Any = None
    gradients: list[Tensor] = field(default_factory=list)  # returned, or stored in `.grad`
    notes: dict[str, Any] = field(default_factory=dict)  # for rules, until the pass ends


class Failure(NamedTuple):
    error: BaseException
    text: str
    site: Site
    call: Call | None = None
    backward: Pass | None = None


def operation(node: GradFn) -> str:
    """ "Mul" for a MulBackward0."""
    return type(node).__name__.partition("Backward")[0]


def origin(node: GradFn) -> Origin:
    """Where and when a node was made. Tick 0 means before recording began."""
    found = node.metadata.get(_ORIGIN)
    return Origin(*found) if found else Origin(UNKNOWN, 0)


def set_origin(node: GradFn, made: tuple[Any, ...]) -> None:
    node.metadata.setdefault(_ORIGIN, made)


def spread_origins(graph: Graph) -> None:
    """One call can make several nodes. Only its last was labelled when it was made."""
    for node, edges in graph.items():
        if made := node.metadata.get(_ORIGIN):
            for target, _ in edges:
                if graph.get(target) and internals.sequence_number(target) >= made[2]:
                    target.metadata.setdefault(_ORIGIN, made)


def last_run(node: GradFn) -> Mark | None:
    return node.metadata.get(_RAN)  # type: ignore[no-any-return]


def set_last_run(node: GradFn, mark: Mark) -> None:
    node.metadata[_RAN] = mark


def saved_in(graph: Graph) -> Iterator[tuple[GradFn, Tensor, State]]:
    """The saved tensors that can be had without unpacking, also from inside a hook's package."""
    for node in graph:
        kind: type = type(node)
        slots = internals.saved_slots(node) if internals.can_save(kind) else []
        yield from ((node, tensor, state) for _, state, tensor, _ in slots if tensor is not None)
        if any(state == "packed" for _, state, *_ in slots):
            for _, item in tensors_in("", internals.packed_contents(node)):
                if isinstance(item, Tensor):
                    yield node, item, "packed"


def extent(tensor: Tensor) -> range:
    """Roughly, the elements of its storage that a tensor covers."""
    start = tensor.storage_offset() if tensor.layout == torch.strided else 0
    return range(start, start + tensor.numel())


def tensors_among(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and value and type(value[-1]) not in (int, float):
            found += tensors_among(value)
    return found


class History:
    def __init__(self) -> None:
        self.step = 0  # rounds of parameter updates, by an optimizer or by hand
        self.round = Round()
        self.rounds = weakref.WeakSet([self.round])
        self.optimizer_steps = 0
        self.functions_running: list[type] = []  # custom Functions, inside their forward
        self.grad_switch: Site | None = None  # where recording was last turned off
        self.autocast = UNKNOWN  # where the outermost one was last entered
        self.notes: dict[str, None] = {}  # sentences for the report, in order
        self.modules: weakref.WeakKeyDictionary[Any, Birth] = weakref.WeakKeyDictionary()
        self.leaves: dict[int, tuple[weakref.ref[Tensor], Leaf]] = {}
        self._storages: weakref.WeakKeyDictionary[Any, Memory] = weakref.WeakKeyDictionary()

    @property
    def passes_running(self) -> int:
        return len(passes)

    def remark(self, sentence: str) -> None:
        self.notes[sentence] = None

    def next_round(self) -> None:
        self.step += 1
        self.round = Round()
        self.rounds.add(self.round)

    def leaf(self, tensor: Tensor) -> Leaf:
        key, table = id(tensor), self.leaves
        if key not in table:
            table[key] = weakref.ref(tensor, lambda _: table.pop(key, None)), Leaf()
        return table[key][1]

    def module(self, module: nn.Module) -> Birth:
        # A module that defines __eq__ may be unhashable. It then goes unremembered.
        if type(module).__hash__ is not object.__hash__:
            return Birth(label=type(module).__name__)
        return self.modules.setdefault(module, Birth(label=type(module).__name__))

    def memory(self, tensor: Tensor) -> Memory:
        if (storage := storage_of(tensor)) is None:
            return Memory()
        return self._storages.get(storage) or self._storages.setdefault(storage, Memory())

    def writes_after(self, tensor: Tensor, tick: int) -> list[Write]:
        storage = storage_of(tensor)
        memory = None if storage is None else self._storages.get(storage)
        return [write for write in memory.writes if write.tick > tick] if memory else []

    def note_write(self, tensor: Tensor, write: Write) -> Memory:
        memory = self.memory(tensor)
        memory.writes.append(write)
        if len(memory.writes) > 16:
            del memory.writes[4]  # the first few and the latest are the ones that get blamed
        return memory

    def name_of(self, tensor: Tensor) -> str:
        leaf = self.leaf(tensor) if id(tensor) in self.leaves else None
        leaf = leaf if leaf and leaf.name else self.memory(tensor).leaf
        return leaf.name if leaf and leaf.name else f"a tensor of shape {list(tensor.shape)}"
