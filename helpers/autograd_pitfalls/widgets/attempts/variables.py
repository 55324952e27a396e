"""Find the tensors in the variables of a running attempt and of its trial."""

import sys
from types import CodeType, FrameType
from typing import Any

from torch import Tensor, nn

from ...frames import is_library, locals_of
from ...graph import internals
from ...graph.names import named_tensors, tensors_in

Scope = dict[str, Any]


def scopes(trial: CodeType | None) -> tuple[Scope, Scope]:
    """The tensors and modules in the running attempt's variables, and in the trial's."""
    own: Scope = {}
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not trial and frame.f_code.co_name != "<module>":
        if not is_library(frame.f_code.co_filename):
            own = nameable(locals_of(frame)) | own
        frame = frame.f_back
    return own, nameable(locals_of(frame)) if frame and frame.f_code is trial else {}


def recorded_in(value: Any) -> list[Tensor]:
    tensors = (item for _, item in tensors_in("", value, 2) if isinstance(item, Tensor))
    return [tensor for tensor in tensors if internals.grad_fn_of(tensor) is not None]


def nameable(scope: Scope) -> Scope:
    return {k: v for k, v in scope.items() if issubclass(type(v), Tensor | nn.Module)}


def members(scope: Scope) -> list[tuple[str, Tensor]]:
    """The tensors in a scope and in its modules. `named_tensors` would add its caller's."""
    named = named_tensors(scope)
    return [(name, tensor) for name, tensor in named if _is_in(scope, name, tensor)]


def _is_in(scope: Scope, name: str, tensor: Tensor) -> bool:
    return scope.get(name) is tensor or isinstance(scope.get(name.partition(".")[0]), nn.Module)


def kind_of(value: Any, given: bool) -> str:
    if not issubclass(type(value), Tensor):
        return type(value).__name__
    if internals.grad_fn_of(value) is not None:
        return "recorded"
    if not value.requires_grad:
        return "given constant" if given else "constant"
    return "given leaf" if given else "leaf"
