"""The case studies' faults in their smallest form. Prints what each does, as JSON.

This runs on every release back to torch 1.4.0 and Python 3.7, so it uses nothing newer.
"""

from __future__ import annotations

import json
import os
from typing import Any

import torch


def backward_twice() -> str:
    shared = torch.ones(2, requires_grad=True) * torch.ones(2)  # the step inside kron
    shared.sum().backward()
    shared.sum().backward()
    return "runs"


def stale_derived_tensor() -> str:
    parameter = torch.nn.Parameter(torch.ones(2))
    derived = torch.zeros(3)
    derived[:2] = parameter
    optimizer = torch.optim.SGD([parameter], lr=0.1)
    losses = set()
    for _ in range(3):
        loss = derived.pow(2).sum()
        losses.add(loss.item())
        loss.backward(retain_graph=True)
        optimizer.step()
    return "goes stale" if len(losses) == 1 else "follows"


def _resize(by_data: bool) -> str:
    parameter = torch.nn.Parameter(torch.ones(4))
    old = torch.cat([parameter, parameter]).sum()
    old.backward()
    with torch.no_grad():
        if by_data:
            parameter.data = torch.ones(3)
        else:
            parameter.set_(torch.ones(3))  # type: ignore[call-overload]
    parameter.grad = None
    torch.cat([parameter, parameter]).sum().backward()
    return "runs"


def function_ctx_cache() -> str:
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
            ctx.kept = (x,)
            return x * x

        @staticmethod
        def backward(ctx: Any, grad: Any) -> Any:
            (x,), ctx.kept = ctx.kept, None
            return 2 * x * grad

    loss = Square.apply(torch.ones(1, requires_grad=True))
    loss.backward(retain_graph=True)
    loss.backward()
    return "runs"


def _hooked(layer: Any, calls: list[int]) -> Any:
    layer.register_full_backward_hook(lambda *_: calls.append(1))
    return layer


def hook_double_backward() -> str:
    calls: list[int] = []
    x = torch.ones(1, requires_grad=True)
    loss = _hooked(torch.nn.MSELoss(), calls)(x, torch.zeros(1))
    (slope,) = torch.autograd.grad(loss, x, create_graph=True)
    torch.autograd.grad(slope.sum(), x)
    return {1: "skips the hook", 2: "fires again"}[len(calls)]


def hook_under_vmap() -> str:
    torch.func.vmap(torch.func.jacrev(_hooked(torch.nn.Linear(2, 1), [])))(torch.ones(3, 2))
    return "runs"


# name: (reproducer, the first release that has what it needs, the words of its error)
CASES: dict[str, tuple[Any, tuple[int, int], str]] = {
    "06": (backward_twice, (1, 4), "a second time"),
    "07": (stale_derived_tensor, (1, 4), "a second time"),
    "14 set_": (lambda: _resize(by_data=False), (1, 4), "invalid gradient"),
    "14 data": (lambda: _resize(by_data=True), (1, 4), "invalid gradient"),
    "18": (function_ctx_cache, (1, 4), "NoneType"),
    "21": (hook_double_backward, (1, 8), "called before the grad_output"),
    "22": (hook_under_vmap, (2, 0), "setup_context"),
}

if __name__ == "__main__":
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    outcomes = {"torch": str(torch.__version__)}
    for name, (reproducer, since, words) in CASES.items():
        try:
            outcomes[name] = reproducer() if release >= since else "n/a"
        except (RuntimeError, TypeError) as error:
            outcomes[name] = "raises" if words in str(error) else repr(error)
    print(json.dumps(outcomes), flush=True)
    os._exit(0)  # 1.4.0 can abort while it shuts its engine down
