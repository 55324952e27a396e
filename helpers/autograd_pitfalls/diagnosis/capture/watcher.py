"""What a watcher can listen to. Each subclass in `capture` and `checks` is found and used.

A watcher looks at live tensors and nodes, and notes facts. It words nothing, and keeps no tensor,
node or event beyond the call in which it got them.
"""

import pkgutil
from collections.abc import Collection, Iterable
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.optim import Optimizer

from ..facts import Leaf, Site
from .history import Call, History, Pass, Raised, Write

Patch = tuple[Any, str, Any]  # the owner, the attribute, and what `patching.patched` routes it to


class Watcher:
    calls: ClassVar[Collection[str]] = ()  # the names for which `call` is called
    on_request: ClassVar[bool] = False  # used only when someone adds it to a recorder

    def __init__(self, history: History) -> None:
        self.history, self.note = history, history.note
        self.start()

    def start(self) -> None:
        """Set up the watcher's own state."""

    def patches(self) -> Iterable[Patch]:
        """What to wrap for as long as the recording lasts. A wrapper must guard its own work."""
        return ()

    def call(self, call: Call) -> None:
        """One of `calls` returned."""

    def any_call(self, call: Call) -> None:
        """Any torch function returned, except an ordinary step of a forward pass on a line that
        has run in several rounds. Ordinary means that it writes to nothing, that its one result
        has a graph, that no pass, custom Function or saved-tensor hook is open, and that no line
        has made its first cut in this round."""

    def write(self, tensor: Tensor, write: Write) -> None:
        """A tensor was overwritten, outside an optimizer's step."""

    def grad_access(self, tensor: Tensor, grad: Tensor | None, site: Site, setting: bool) -> None:
        """`tensor.grad` was read or assigned."""

    def zeroing(self, tensors: list[Tensor], site: Site) -> None:
        """`zero_grad()` is about to clear these tensors' gradients."""

    def before_backward(self, backward: Pass) -> None:
        """Any pass. Do not go through its graph unless it is `sampled`."""

    def after_backward(self, backward: Pass) -> None:
        """Only after a pass that succeeded."""

    def before_sample(self, backward: Pass) -> None:
        """After `before_backward`, for a pass that is `sampled`."""

    def after_sample(self, backward: Pass) -> None:
        """After `after_backward`, likewise."""

    def clipping(self, tensors: list[Tensor], limit: float, site: Site) -> None:
        """`clip_grad_norm_` is about to scale these tensors' gradients."""

    def step(self, optimizer: Optimizer, parameters: dict[Leaf, Tensor], site: Site) -> None:
        """An optimizer is about to apply these gradients. With a closure, it has just done so."""

    def stepped(self, optimizer: Optimizer, parameters: dict[Leaf, Tensor], site: Site) -> None:
        """It has applied them."""

    def optimizer_given(self, tensors: list[Tensor], site: Site) -> None: ...

    def adopted(self, module: nn.Module, name: str, member: nn.Module | Tensor) -> None:
        """A parameter or a submodule is about to be registered."""

    def function_applied(self, function: Any, args: tuple[Any, ...], result: Any) -> None:
        """A custom Function's `apply` returned, or raised, in which case `result` is the error."""

    def ctx_set(self, ctx: Any, name: str, value: object, site: Site) -> None:
        """An attribute of a custom Function's ctx was assigned, or deleted (`value` is None)."""

    def hook_registered(self, module: nn.Module, site: Site) -> None: ...

    def hooking(self, module: nn.Module, tensors: list[Tensor], are_outputs: bool) -> None:
        """A module with a backward hook is about to mark its inputs, or its outputs, for it."""

    def failed(self, raised: Raised) -> None:
        """Something raised. A fact that is noted from here bears on that error."""

    def flush(self) -> None:
        """The rules are about to read the facts. The run may go on afterwards, or may be over."""

    def tally(self) -> None:
        """Every watcher has been flushed."""


@cache
def all_watchers() -> list[type[Watcher]]:
    found: list[type[Watcher]] = []
    for folder in ("capture", "checks"):
        package = import_module(f"..{folder}", __package__)
        for module in pkgutil.iter_modules(package.__path__):
            members = vars(import_module(f".{module.name}", package.__name__)).values()
            found += [m for m in members if isinstance(m, type) and Watcher in m.__bases__]
    return [kind for kind in dict.fromkeys(found) if not kind.on_request]
