"""Compiled and scripted regions: which of them ran, and what can be read of their insides."""

import inspect
import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo import convert_frame, eval_frame, trace_rules
from torch._dynamo.output_graph import OutputGraph
from torch.fx.experimental import proxy_tensor
from torch.optim import Optimizer

from ...frames import locals_of
from ...graph import internals
from ..facts import UNKNOWN, CompiledRefused, CutWhileCompiled, Leaf, Region, Site
from . import private, scopes, sites, traits
from .history import Pass, Raised, operation, origin, tensors_among
from .patching import Original, patched, unpatched
from .refused_inputs import variables
from .watcher import Patch, Watcher

_THROUGH = __name__ + ".through"  # a key of node.metadata
_COPIES = traits.COPY.calls | {"_get_data_attr"}  # Dynamo's name for `.data`


class Compiled(Watcher):
    def start(self) -> None:
        # By Dynamo's context, of which each call of torch.compile makes one.
        self.made: weakref.WeakKeyDictionary[Any, Site] = weakref.WeakKeyDictionary()
        self.cut_off: dict[Leaf, Site] = {}  # until the next step has been looked at

    def patches(self) -> Iterable[Patch]:
        yield torch, "compile", self._compile
        yield eval_frame, "_is_skip_guard_eval_unsafe_stance", self._enter  # at each compiled call
        yield trace_rules, "check", _is_skipped
        yield convert_frame, "_compile", self._trace
        yield proxy_tensor._MakefxTracer, "trace", self._make_fx
        yield torch.jit.ScriptFunction, "__call__", self._scripted
        yield torch._C.ScriptMethod, "__call__", self._scripted

    def _compile(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with self.history.guarded():
            if isinstance(result, eval_frame.OptimizedModule):
                self.made[result.dynamo_ctx] = sites.here()
            elif inspect.isfunction(result) and "self" in (names := result.__code__.co_freevars):
                cell = (result.__closure__ or ())[names.index("self")]
                self.made[cell.cell_contents] = sites.here()
        return result

    def _enter(self, original: Original) -> Any:
        with self.history.guarded():
            caller = next(f for f in sites.frames() if f.f_globals is vars(eval_frame))
            if caller.f_code.co_name == "compile_wrapper":
                call = locals_of(caller)
                function, context = inspect.unwrap(call["fn"]), call["self"]
                owner = getattr(function, "__self__", function)
                name = type(owner).__name__ if isinstance(owner, torch.nn.Module) else None
                self.unseen(name or getattr(function, "__name__", "a callable"), "compiled")
                region = Region(self.made.get(context, UNKNOWN), Site(*sites.here()[:2]))
                call["cleanups"].append((stack := ExitStack()).close)  # run in Dynamo's `finally`
                stack.enter_context(scopes.entered(compiled=region))
                # Under any function mode, Dynamo traces other code, and refuses some.
                mode = self.history.mode
                stack.callback(private.place_mode, mode, private.place_mode(mode, None))
        return original()

    def _make_fx(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        """Our checks would end up in its graph."""
        self.history.remark("Code was not recorded while `make_fx` or `torch.export` traced it.")
        with internals.aside():
            return original(*args, **kwargs)

    def _scripted(self, original: Original, code: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.history.guarded():
            is_method = isinstance(code, torch._C.ScriptMethod)
            self.unseen(code.owner._type().name() if is_method else code.name, "TorchScript")
        return original(code, *args, **kwargs)

    def unseen(self, name: str, what: str) -> None:
        self.history.any_region = True
        self.history.remark(f"The inside of `{name}` was not recorded: it is {what}.")

    def after_sample(self, backward: Pass) -> None:
        """A gradient with a graph remembers a region that it came through."""
        if backward.mark.create_graph:
            regions = list(filter(None, map(_region, backward.nodes)))
            for node in filter(
                None, map(internals.grad_fn_of, backward.gradients if regions else ())
            ):
                node.metadata[_THROUGH] = regions[0]

    def failed(self, raised: Raised) -> None:
        if raised.cause not in ("compiled", "donated") or not raised.backward:
            return
        # The error comes from the region's own backward, or from the gradient that it made.
        graph = raised.backward.whole
        found = [(x, region) for x in variables(raised.error, "ctx") if (region := _region(x))]
        found += [(x, x.metadata[_THROUGH]) for x in graph if _THROUGH in x.metadata]
        node, (compiled, called) = found[0] if found else (None, (UNKNOWN, UNKNOWN))
        number = internals.sequence_number(node) if node else None
        self.note(CompiledRefused(raised.cause == "donated", compiled, called, raised.site, number))

    def _trace(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        """Every ordinary patch stands aside while Dynamo works, so this one is put in here."""
        with (
            internals.aside(),  # on torch 2.11, `is_compiling` is false in the backend
            patched(OutputGraph, "call_user_compiler", self._traced, lambda: True),
        ):
            return original(*args, **kwargs)

    def _traced(self, original: Original, output: Any, module: Any, inputs: list[Any]) -> Any:
        with self.history.guarded():
            for tensor, site in _cut_off(module.graph, inputs):
                self.cut_off[self.history.leaf(tensor)] = site
        return original(output, module, inputs)

    def step(self, optimizer: Optimizer, parameters: dict[Leaf, Tensor], site: Site) -> None:
        """A compiled backward sends zeros to what it does not reach."""
        starved: dict[Site, set[Leaf]] = {}
        for leaf in self.cut_off.keys() & parameters.keys() if self.cut_off else ():
            cut, grad = self.cut_off.pop(leaf), parameters[leaf].grad
            if grad is None or not grad.to_dense().any():
                starved.setdefault(cut, set()).add(leaf)
        for cut, leaves in starved.items():
            self.note(CutWhileCompiled(cut, frozenset(leaves)))


def _is_skipped(original: Original, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """By its file, Dynamo decides whether a `forward` needs a frame of its own to be compiled."""
    return original(unpatched(function), *args, **kwargs)


def _region(node: internals.GradFn) -> Region | None:
    return origin(node).scope.compiled if operation(node) == "CompiledFunction" else None


def _cut_off(graph: fx.Graph, inputs: list[Any]) -> Iterator[tuple[Tensor, Site]]:
    """The leaves that bear on a differentiable result only through a copy, with its line."""
    *nodes, output = graph.nodes
    reached = set(filter(_tracked, output.all_input_nodes))
    behind: dict[fx.Node, fx.Node | None] = {}  # what is on the way there, and behind which cut
    for node in reversed(nodes):
        cut = node if getattr(node.target, "__name__", node.target) in _COPIES else None
        for source in node.all_input_nodes if node in reached or node in behind else ():
            if node in reached and not cut and _tracked(source):
                reached.add(source)
            else:
                behind[source] = cut or behind.get(source) or behind.get(node)
    for node, tensor in zip(graph.find_nodes(op="placeholder"), inputs, strict=True):
        if _tracked(node) and node not in reached and (cut := behind.get(node)) and tensor.is_leaf:
            lines = re.findall(r'File "(.*)", line (\d+)', cut.stack_trace or "")
            own = [Site(file, int(line)) for file, line in lines if sites.is_own[file]]
            yield from ((tensor, site) for site in own[-1:])


def _tracked(node: fx.Node) -> bool:
    values = tensors_among([node.meta.get("example_value")])
    return any(value.requires_grad for value in values)
