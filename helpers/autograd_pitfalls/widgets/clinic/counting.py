"""What a program does with its modules that no weight shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook


class Calls(Counter[str]):
    """How often each class of module ran.

    `held` has, for each class, the most graphs of its calls that waited for a pass at one time.
    """

    held: Counter[str]


@contextmanager
def counted() -> Iterator[Calls]:
    calls = Calls()
    calls.held = Counter()
    waiting: defaultdict[str, WeakSet[Any]] = defaultdict(WeakSet)

    def before(part: nn.Module, _: Any) -> None:
        calls[type(part).__name__] += 1

    def after(part: nn.Module, _: Any, result: Any) -> None:
        if isinstance(result, Tensor) and result.grad_fn:
            name = type(part).__name__
            result.grad_fn.register_prehook(_Ticket(waiting[name]))
            calls.held[name] = max(calls.held[name], len(waiting[name]))

    with register_module_forward_pre_hook(before), register_module_forward_hook(after):
        yield calls


class _Ticket:
    """A node's hook, which stays in the queue until that node runs or is dropped."""

    def __init__(self, queue: WeakSet[Any]) -> None:
        self._queue = queue
        queue.add(self)

    def __call__(self, _: Any) -> None:
        self._queue.discard(self)
