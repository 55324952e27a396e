"""What a rule can listen to. Each file in rules/ subclasses `Rule` and overrides what it needs."""

import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

from torch import Tensor, nn

from ..graph.internals import GradFn, sequence_number
from .findings import Finding, Kind, Related
from .history import Call, Failure, History, Leaf, Pass, Write
from .sites import UNKNOWN, Site


class Rule:
    """A rule keeps no tensor, node or event beyond the call in which it got them."""

    def __init__(self, history: History, tell: Callable[[Finding], None]) -> None:
        self.history, self._tell = history, tell
        self.start()

    def report(
        self,
        kind: Kind,
        message: str,
        culprit: Site,
        role: str,
        related: Mapping[str, Site | None] | None = None,
        leaves: Iterable[Leaf] = (),
        node: GradFn = None,
    ) -> None:
        """`related` maps what happened to the line on which it did."""
        others = {site: what for what, site in (related or {}).items() if site and site != UNKNOWN}
        if culprit == UNKNOWN:  # it happened before recording began, or in no line of the user's
            message += " (the line responsible was not recorded)"
            if others:
                culprit, role = next(iter(others.items()))
        lines = tuple(Related(*site, what) for site, what in others.items() if site != culprit)
        finding = Finding(
            kind.name, message, kind.fix, kind.avoid, kind.lesson, culprit, role, lines
        )
        number = None if node is None else sequence_number(node)
        ids = frozenset(map(id, leaves))
        self._tell(replace(finding, node=number, causes=kind.causes, leaves=ids))

    def start(self) -> None:
        """Set up the rule's own state."""

    def call(self, call: Call) -> None:
        """A torch function returned. This runs very often: leave early."""

    def write(self, tensor: Tensor, write: Write) -> None:
        """A tensor was overwritten, outside an optimizer's step."""

    def grad_access(self, tensor: Tensor, grad: Tensor | None, site: Site, setting: bool) -> None:
        """`tensor.grad` was read or assigned."""

    def before_backward(self, backward: Pass) -> None: ...

    def after_backward(self, backward: Pass) -> None:
        """Only after a pass that succeeded."""

    def step(self, parameters: dict[Leaf, Tensor], site: Site) -> None:
        """An optimizer is about to apply these parameters' gradients."""

    def optimizer_given(self, tensors: list[Tensor], site: Site) -> None: ...

    def function_applied(self, function: Any, args: tuple[Any, ...], result: Any) -> None:
        """A custom Function's `apply` returned, or raised, in which case `result` is the error."""

    def ctx_set(self, ctx: Any, name: str, value: object, site: Site) -> None:
        """An attribute of a custom Function's ctx was assigned, or deleted (`value` is None)."""

    def hook_registered(self, module: nn.Module, site: Site) -> None: ...

    def hooking(self, module: nn.Module, tensors: list[Tensor], are_outputs: bool) -> None:
        """A module with a backward hook is about to mark its inputs, or its outputs, for it."""

    def compiled(self, site: Site) -> None: ...

    def failed(self, failure: Failure) -> None:
        """Something raised. Whatever is reported from here counts as its explanation."""

    def finish(self) -> None:
        """The run is over."""


def all_rules() -> list[type[Rule]]:
    package = import_module(".rules", __package__)
    names = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    members = [vars(import_module(f"{package.__name__}.{name}")).values() for name in names]
    return [m for ms in members for m in ms if isinstance(m, type) and Rule in m.__bases__]


def listed(leaves: Collection[Leaf]) -> str:
    """Some parameters by name, for a message."""
    names = [leaf.name or "a tensor" for leaf in sorted(leaves, key=lambda leaf: leaf.tick)]
    if len(names) > 2:
        return f"{names[0]} and {len(names) - 1} other parameters"
    return " and ".join(dict.fromkeys(names))
