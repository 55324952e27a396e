"""Operations and Functions that lack the derivative, or the rule, that is asked of them."""

from typing import Any

import torch

from ...course import symptoms
from ...graph import internals
from ..facts import FunctionRefused, NoDerivative, Site, WriteRefused
from . import births, sites
from .history import Pass, Raised, operation, origin
from .refused_inputs import variables
from .watcher import Watcher


class HigherOrder(Watcher):
    raised_in: Any = None  # an `apply` that is written in C leaves no frame to ask

    def function_applied(self, function: Any, args: tuple[Any, ...], result: Any) -> None:
        self.raised_in = function if isinstance(result, Exception) else None

    def after_sample(self, backward: Pass) -> None:
        """A gradient with a graph remembers the operations that it is the derivative of."""
        if backward.mark.create_graph:
            lines = {operation(node).lower(): origin(node).site for node in backward.graph}
            for node in filter(None, map(internals.grad_fn_of, backward.gradients)):
                node.metadata[__name__] = lines

    def failed(self, raised: Raised) -> None:
        if raised.cause == "no-derivative" and raised.backward:
            self.find_operation(symptoms.subject(raised.text), raised.backward, raised.site)
        elif raised.cause == "transform-write":
            self.note(WriteRefused(raised.site, births.layer_running(self.history)))
        elif raised.cause in ("setup-context", "function-rule"):
            for function in (*variables(raised.error, "cls"), self.raised_in):
                is_one = isinstance(function, type(torch.autograd.Function))
                if is_one and (lines := sites.of_function(function.forward)):
                    self.note(FunctionRefused(function.__name__, lines[0], raised.site))
                    return

    def find_operation(self, name: str, backward: Pass, site: Site) -> None:
        wanted = name.replace("_", "").replace("backward", "").lower()
        lines: dict[str, Site] = {}
        for node in backward.whole:
            lines |= node.metadata.get(__name__, {})
        if names := [known for known in lines if known and wanted.startswith(known)]:
            self.note(NoDerivative(name, 2, lines[max(names, key=len)], site))
            return
        for node in backward.graph:
            if operation(node).lower() in ("notimplemented", wanted):
                number = internals.sequence_number(node)
                self.note(NoDerivative(name, 1 + bool(lines), origin(node).site, site, number))
                return
