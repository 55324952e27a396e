"""Note the backward passes and optimizer steps of a trial, as plain data.

All the reading is done on the trial's own thread, before and after a pass. No hook is put on a
node or a tensor, so it makes no difference which thread runs the pass.
"""

import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, wraps
from types import FrameType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ...frames import locals_of
from ...graph import internals, walk
from ...graph.model import Snapshot, TensorInfo
from ...pictures.text import shape_text
from .differences import Numbers, agree, numbers
from .runs import MANY_ROUTES, PASS, STEP, Event, Leaf, Run
from .variables import Scope, kind_of, members, nameable, recorded_in, scopes

MOST_EVENTS, MOST_ELEMENTS = 100, 10_000


class Watch:
    def __init__(self, trial: Callable[..., Any]) -> None:
        self.run = Run()
        self._trial = getattr(inspect.unwrap(trial), "__code__", None)
        self._thread = threading.get_ident()
        self._open: Event | None = None
        self._calls = self._inside = 0  # of the attempt: in all, and running now
        self._stepped: dict[str, Tensor] = {}
        # Keys in a node's metadata, which identifies the node without holding it.
        self._names, self._first_pass = object(), object()

    @contextmanager
    def over(self, attempt: Any) -> Iterator[Any]:
        """Yields what the trial should be given in place of `attempt`."""
        engine = partial(self._pass, getattr(*internals.ENGINE_ENTRY))
        with ExitStack() as stack:
            stack.enter_context(patch.object(*internals.ENGINE_ENTRY, engine))
            stack.enter_context(register_optimizer_step_pre_hook(self._before_step))
            stack.enter_context(register_optimizer_step_post_hook(self._after_step))
            stack.callback(self._stepped.clear)
            if inspect.isfunction(attempt):
                attempt = self._followed(attempt)
            elif inspect.isclass(attempt) and issubclass(attempt, nn.Module):
                forward = vars(attempt).get("forward")
                if inspect.isfunction(forward):
                    stack.enter_context(patch.object(attempt, "forward", self._followed(forward)))
            yield attempt

    def _can_look(self) -> bool:
        return not (
            internals.is_compiling()
            or internals.inside_func_transform()
            or threading.get_ident() != self._thread
        )

    @contextmanager
    def _looking(self) -> Iterator[None]:
        """What cannot be read costs the explanation some detail, and never fails the attempt."""
        try:
            with internals.unobserved():
                yield
        except Exception:
            self.run.whole = False

    def _begin(self, kind: str) -> Event | None:
        events = self.run.events
        if self._open and self._open.kind == kind == PASS:
            return None  # a reentrant checkpoint, whose gradients count for the outer pass
        if internals.inside_func_transform():
            self.run.transformed = True
            return None
        if self._open or len(events) == MOST_EVENTS or not self._can_look():
            self.run.whole = False
            return None
        number = 1 + sum(event.kind == kind for event in events)
        self._open = Event(kind, number, own=self._inside > 0)
        events.append(self._open)
        return self._open

    def _pass(self, engine: Callable[..., Any], roots: Any, *args: Any, **kwargs: Any) -> Any:
        if internals.is_compiling() or not (event := self._begin(PASS)):
            return engine(roots, *args, **kwargs)
        fills_grad = kwargs["accumulate_grad"]  # backward() does, and grad() does not
        inputs = args[3]
        leaves: dict[str, Tensor] = {}
        with self._looking():
            leaves = self._before_pass(event, roots, None if fills_grad else inputs)
            before = {name: _stamp(leaf) for name, leaf in leaves.items() if fills_grad}
        try:
            results = engine(roots, *args, **kwargs)
        finally:
            self._open = None
        event.failed = False
        with self._looking():
            returned = dict(zip(map(id, inputs), results or (), strict=False))
            for name, leaf in leaves.items():
                seen = event.leaves[name]
                seen.after = _copy(leaf.grad) if leaf.is_leaf else None
                gradient = leaf.grad if fills_grad else returned[id(leaf)]
                seen.recorded = gradient is not None and gradient.requires_grad
                if not fills_grad:
                    seen.sent = _copy(gradient)
                elif seen.held is None or seen.after is None:
                    seen.sent = seen.after
                elif _stamp(leaf) != before[name] or not agree(seen.after, seen.held, 0):
                    with np.errstate(invalid="ignore"):
                        seen.sent = seen.after - seen.held
        return results

    def _before_pass(self, event: Event, roots: Any, inputs: Any) -> dict[str, Tensor]:
        own, trials = scopes(self._trial)
        # What the trial still holds is drawn too: an old loss, or a tensor kept on a module.
        graph = walk.in_engine_order(walk.node_of(root) for root in roots)
        kept = [
            tensor
            for _, tensor in members(trials)
            if (maker := internals.grad_fn_of(tensor)) is not None and maker not in graph
        ]
        names = own | {name: value for name, value in trials.items() if name not in own}
        event.graph, nodes = self._picture([*kept, *roots], names)
        for i, node in enumerate(nodes):
            if node in graph and not walk.is_leaf(node):
                first = node.metadata.setdefault(self._first_pass, event.number)
                if first != event.number:
                    event.earlier[i] = first
        event.loss = _copy(roots[0]) if len(roots) == 1 else None
        if inputs is None:  # the trial's tensors too: a reentrant checkpoint hides its leaves
            inputs = [node.variable for node in graph if walk.is_leaf(node)]
            inputs += [t for _, t in members(trials) if t.is_leaf and t.requires_grad]
        leaves = self._note(event, inputs, own, trials)
        routes = Counter(map(walk.node_of, roots))
        for node, edges in graph.items():
            for target, _ in edges:
                routes[target] = min(routes[target] + routes[node], MANY_ROUTES)
        reached = {id(node.variable): routes[node] for node in graph if walk.is_leaf(node)}
        for name, leaf in leaves.items():
            event.leaves[name].routes = reached.get(id(leaf), 0)
        return leaves

    def _before_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not internals.is_compiling() and (event := self._begin(STEP)):
            with self._looking():
                tensors = [tensor for group in optimizer.param_groups for tensor in group["params"]]
                self._stepped |= self._note(event, tensors, *scopes(self._trial))

    def _after_step(self, *_: Any) -> None:
        if self._can_look() and (event := self._open) and event.kind == STEP:
            self._open, event.failed = None, False
            with self._looking():
                for name, tensor in self._stepped.items():
                    event.leaves[name].after = _copy(tensor)
            self._stepped.clear()

    def _note(
        self, event: Event, tensors: Sequence[Tensor], own: Scope, trials: Scope
    ) -> dict[str, Tensor]:
        """The trial's names come first, because they are the same for every attempt."""
        named: dict[str, Tensor] = {}
        waiting = set(map(id, tensors))
        for name, tensor in members(trials) + members(own):
            if id(tensor) in waiting and name not in named:
                waiting.remove(id(tensor))
                named[name] = tensor
                held = _copy(tensor.grad) if tensor.is_leaf else None
                event.leaves[name] = Leaf(_copy(tensor), held)
        return named

    def _picture(self, outputs: list[Tensor], names: Scope) -> tuple[Snapshot, list[Any]]:
        """A snapshot and its live nodes, with the names that the attempt had when it returned."""
        graph = walk.snapshot(outputs, names)
        live = list(walk.in_engine_order(tensor.grad_fn for tensor in outputs))
        ends = {output.node for output in graph.outputs}
        nodes = (
            node._replace(results=tuple(map(_name_only, real.metadata.get(self._names, ()))))
            if not node.results and i not in ends
            else node
            for i, (node, real) in enumerate(zip(graph.nodes, live, strict=True))
        )
        return replace(graph, nodes=tuple(nodes)), live

    def _followed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The trial often calls backward after the attempt has returned, and its names are gone."""
        code = getattr(inspect.unwrap(function), "__code__", None)

        @wraps(function)
        def followed(*args: Any, **kwargs: Any) -> Any:
            if not self._can_look():
                return function(*args, **kwargs)
            self._calls += 1
            if self._calls > MOST_EVENTS:
                self.run.whole, self.run.variables = False, {}
                return function(*args, **kwargs)
            frames: list[FrameType] = []

            def catch(frame: FrameType, *_: Any) -> None:
                """A frame that is held keeps its variables when it ends."""
                if frame.f_code is code:
                    frames.append(frame)
                if frames or "_dynamo" in frame.f_code.co_filename:
                    sys.setprofile(None)

            result = self.run.returned = None
            self._inside += 1
            if not sys.getprofile():
                sys.setprofile(catch)
            try:
                result = function(*args, **kwargs)
                self.run.returned = "nothing"
                return result
            finally:
                self._inside -= 1
                if sys.getprofile() is catch:
                    sys.setprofile(None)
                with self._looking():
                    self._ended(
                        locals_of(frames.pop()) if frames else {}, result, [*args, *kwargs.values()]
                    )

        return followed

    def _ended(self, scope: Scope, result: Any, arguments: list[Any]) -> None:
        given = {*map(id, arguments), *(id(x) for _, x in members(scopes(self._trial)[1]))}
        self.run.variables = {name: kind_of(x, id(x) in given) for name, x in scope.items()}
        if result is not None:
            shape = isinstance(result, Tensor) and shape_text(internals.shape_of(result))
            size = f" and shape {shape}" if shape else ""
            self.run.returned = f"a value of type `{type(result).__name__}`{size}"
        self.run.graph = None
        if outputs := recorded_in(result) or recorded_in(list(nameable(scope).values())):
            self.run.graph, live = self._picture(outputs, nameable(scope))
            for output in self.run.graph.outputs:
                if output.node is not None and output.tensor.variable:
                    live[output.node].metadata[self._names] = (output.tensor,)
            for node, real in zip(self.run.graph.nodes, live, strict=True):
                if node.results:
                    real.metadata[self._names] = node.results


def _name_only(tensor: TensorInfo) -> TensorInfo:
    """Its storage may have been freed since, and another given the same identity."""
    return tensor._replace(storages=())


def _stamp(leaf: Tensor) -> tuple[int, int] | None:
    """Changes whenever a pass adds to `.grad`, even if it adds zeros."""
    return None if leaf.grad is None else (id(leaf.grad), internals.version_of(leaf.grad))


def _copy(tensor: Tensor | None) -> Numbers | None:
    if tensor is None:
        return None
    if tensor.numel() > MOST_ELEMENTS or (copy := numbers(tensor)) is None:
        raise ValueError("This tensor cannot be followed")
    return copy
