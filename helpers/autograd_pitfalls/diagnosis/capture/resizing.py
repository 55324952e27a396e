"""A leaf that changes shape while something still remembers the old one."""

import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from ...graph import internals
from ..facts import UNKNOWN, Leaf, OldShapeRemembered, Site
from . import sites
from .history import Pass, Raised, Write
from .patching import Original
from .watcher import Patch, Watcher

Shape = tuple[int, ...]


class Resizing(Watcher):
    def start(self) -> None:
        self.shapes: weakref.WeakKeyDictionary[Leaf, list[Shape]] = weakref.WeakKeyDictionary()
        self.resized: weakref.WeakKeyDictionary[Leaf, Site] = weakref.WeakKeyDictionary()
        self.stepping: tuple[weakref.ref[Optimizer], Site] | None = None  # until it returns

    def patches(self) -> Iterable[Patch]:
        # No function mode is told of it. Wrapped on Tensor, it would trip Dynamo.
        return [(nn.Parameter, "set_", self.set_)]

    def set_(self, original: Original, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        with self.history.guarded():
            self.look([tensor])
        result = original(tensor, *args, **kwargs)
        with self.history.guarded():
            self.look([tensor], sites.here())
        return result

    def look(self, tensors: Iterable[Tensor], site: Site = UNKNOWN) -> None:
        """Take any change of shape since the last look as the work of this line."""
        for tensor in tensors:
            if tensor.is_nested or is_lazy(tensor):
                continue
            shapes = self.shapes.setdefault(leaf := self.history.leaf(tensor), [tensor.shape])
            if tensor.shape not in shapes:
                shapes.append(tensor.shape)
                self.resized[leaf] = site
            elif tensor.shape != shapes[-1]:  # back and forth, as when it is sharded and gathered
                self.resized.pop(leaf, None)

    def optimizer_given(self, tensors: list[Tensor], site: Site) -> None:
        self.look(tensors)

    def after_sample(self, backward: Pass) -> None:
        self.look(node.variable for node in backward.leaves.values())

    def write(self, tensor: Tensor, write: Write) -> None:
        if id(tensor) in self.history.leaves:
            self.look([tensor], write.site)

    def before_backward(self, backward: Pass) -> None:
        for leaf, node in backward.leaves.items() if self.resized else ():
            if leaf in self.resized:
                tensor, site = node.variable, backward.mark.site
                self.compare(tensor, "graph", [internals.expected_shape(node)], site)
                if backward.accumulates:
                    self.compare(tensor, "grad", _shapes([tensor.grad]), site)

    def step(self, optimizer: Optimizer, parameters: dict[Leaf, Tensor], site: Site) -> None:
        self.stepping = weakref.ref(optimizer), site
        for leaf, tensor in parameters.items() if self.resized else ():
            if leaf in self.resized and tensor.grad is not None:
                state = optimizer.state.get(tensor, {}).values()
                self.compare(tensor, "optimizer", _shapes(state), site)
                self.compare(tensor, "grad", _shapes([tensor.grad]), site)

    def stepped(self, optimizer: Optimizer, parameters: dict[Leaf, Tensor], site: Site) -> None:
        self.stepping = None

    def failed(self, raised: Raised) -> None:
        alive = {
            leaf: t for ref, leaf in [*self.history.leaves.values()] if (t := ref()) is not None
        }
        self.look(alive.values())
        if raised.backward and raised.cause == "resized":
            for leaf, node in raised.backward.leaves.items():
                self.recall(leaf, node.variable, internals.expected_shape(node))
            self.before_backward(raised.backward)
        elif not raised.backward and self.stepping and (optimizer := self.stepping[0]()):
            site, self.stepping = self.stepping[1], None
            if site[:2] == raised.site[:2]:
                self.step(optimizer, alive, site)

    def recall(self, leaf: Leaf, tensor: Tensor, shape: Any) -> None:
        """For a leaf that was first looked at after the change, the graph has the old shape."""
        if shape not in self.shapes.get(leaf, [shape]):
            self.shapes[leaf].insert(0, shape)
            writes = [w.site for w in self.history.writes_after(tensor, 0) if w.how == "data="]
            self.resized.setdefault(leaf, writes[0] if writes else UNKNOWN)

    def compare(
        self,
        tensor: Tensor,
        holder: Literal["graph", "grad", "optimizer"],
        shapes: Iterable[Any],
        noticed: Site,
    ) -> None:
        leaf = self.history.leaf(tensor)
        site, earlier = self.resized[leaf], self.shapes[leaf]
        for shape in shapes:
            if shape in earlier and shape != tensor.shape:
                self.note(OldShapeRemembered(site, holder, leaf.name, tuple(shape), noticed))


def _shapes(values: Iterable[object]) -> Iterator[Shape]:
    """An optimizer's count of steps is a tensor too, with no dimensions."""
    return (value.shape for value in values if isinstance(value, Tensor) and value.dim())
