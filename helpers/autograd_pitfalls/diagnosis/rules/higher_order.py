"""Things that do not survive a second derivative or a `torch.func` transform."""

import re
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from ...graph import internals
from .. import sites
from ..findings import Kind
from ..history import Failure, Pass, operation, origin
from ..rule import Rule
from ..sites import UNKNOWN, Site

HOOK_TWICE = Kind(
    "hook-in-double-backward",
    "21_hook_double_backward",
    "Let the hook act in the first pass only, with a flag, or change the gradient after the pass.",
    "`handle.remove()` between the passes does nothing: the graph already holds the hook.",
)
HOOK_UNDER_FUNC = Kind(
    "hook-under-func-transform",
    "22_hook_under_vmap",
    "Remove the hooks for the call, or set a tensor hook from a forward hook.",
    "Patching `setup_context` into PyTorch's BackwardHookFunction does not work.",
)
NOT_TRANSFORMABLE = Kind(
    "func-transform-incompatible",
    "22_hook_under_vmap",
    "Keep the function pure and in torch operations. A custom Function needs a `forward` without "
    "ctx, `setup_context`, and `generate_vmap_rule = True`.",
    "A Python loop over samples works, but gives up what `vmap` was for.",
)
COMPILED = Kind(
    "compiled-backward",
    "25_compiled_backward",
    "Leave what is differentiated twice uncompiled, or take the inner derivative with "
    "`torch.func.grad` inside the compiled function. Give each compiled forward one backward.",
    "`retain_graph=True` makes it worse: a compiled backward may overwrite what it saved.",
)
NO_SECOND_DERIVATIVE = Kind(
    "no-second-derivative",
    "20_create_graph",
    "Write that operation from elementary ones, or choose a backend that has a second derivative.",
    "Dropping `create_graph=True` removes the error, and the term then trains nothing.",
)


class HigherOrder(Rule):
    def start(self) -> None:
        self.hooks: weakref.WeakKeyDictionary[Any, Site] = weakref.WeakKeyDictionary()
        self.last_hook = self.last_compile = UNKNOWN
        self.refused: Any = None
        self.differentiated: dict[str, Site] = {}  # operations under create_graph=True

    def hook_registered(self, module: nn.Module, site: Site) -> None:
        self.hooks[self.history.module(module)] = self.last_hook = site

    def compiled(self, site: Site) -> None:
        self.last_compile = site

    def function_applied(self, function: Any, args: tuple[Any, ...], result: Any) -> None:
        if isinstance(result, Exception):
            self.refused = function

    def before_backward(self, backward: Pass) -> None:
        if not backward.sampled:
            return
        if backward.mark.create_graph:
            self.differentiated.update(
                (operation(n).lower(), origin(n).site) for n in backward.graph
            )
        for node, mark in backward.earlier.items():
            if mark.create_graph and operation(node) == "" and internals.function_of(node):
                watch = partial(self.compare, node, mark.site, backward.mark.site, watcher := [])
                handle = backward.hooks.enter_context(node.register_hook(watch))
                watcher.append(internals.module_hook_beside(handle))

    def compare(
        self,
        node: Any,
        first: Site,
        second: Site,
        watcher: list[Any],
        sent: Sequence[Any],
        received: Sequence[Any],
    ) -> None:
        """The hook's node is an identity, so any difference is the hook's doing."""
        with internals.hidden_from_modes():
            pairs = zip(sent, received, strict=True)
            changed = any(
                isinstance(a, Tensor) and b is not None and not a.equal(b) for a, b in pairs
            )
        if changed and watcher[0]:
            site = self.hooks.get(self.history.module(watcher[0][0].module), UNKNOWN)
            message = (
                "a backward hook changes gradients again in the second pass, and so corrupts it"
            )
            related = {"first pass here": first, "second pass here": second}
            self.report(HOOK_TWICE, message, site, "registered here", related, node=node)

    def failed(self, failure: Failure) -> None:
        text, related = failure.text, {"raised here": failure.site}
        if re.search("support double backward|donated.buffer", text):
            message = "a compiled region can run backward only once, and only to first order"
            nodes = failure.backward.graph if failure.backward else ()
            node = next((n for n in nodes if operation(n).startswith("CompiledFunction")), None)
            self.report(COMPILED, message, self.last_compile, "compiled here", related, node=node)
        elif missing := re.search(r"derivative for '?(?:aten::)?(\w+)'? is not implemented", text):
            wanted = missing[1].replace("_", "").replace("backward", "").lower()
            names = [name for name in self.differentiated if name and wanted.startswith(name)]
            if names:
                site = self.differentiated[max(names, key=len)]
                message = f"PyTorch has no derivative for {missing[1]}"
                self.report(NO_SECOND_DERIVATIVE, message, site, "used here", related)
        elif re.search("setup_context|vmap support|must implement the jvp", text) and self.refused:
            if lines := sites.of_function(self.refused.forward):
                message = f"{self.refused.__name__} is not written for torch.func's transforms"
                self.report(NOT_TRANSFORMABLE, message, lines[0], "defined here", related)
            elif self.refused.__name__ == "BackwardHookFunction":
                message = (
                    "a full backward hook puts a Function in the graph that torch.func refuses"
                )
                self.report(HOOK_UNDER_FUNC, message, self.last_hook, "registered here", related)
        elif re.search(r"^vmap: |functorch transform|function transform \(|Batching rule", text):
            message = "this line does something that torch.func cannot transform"
            self.report(NOT_TRANSFORMABLE, message, failure.site, "raised here")
