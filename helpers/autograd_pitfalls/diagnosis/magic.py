"""`%%diagnose`: a cell's report, with the graph and its guilty node."""

import ast
from contextlib import suppress
from typing import Any

import torch
from IPython.display import display

from ..graph import internals, walk
from ..graph.model import Snapshot
from ..pictures.drawing import draw_marked
from ..pictures.picture import Picture
from .findings import Finding
from .history import Call, Failure, Pass, origin, spread_origins
from .rule import Rule
from .session import recording
from .sites import Site

_MOST_SKETCHES = 40


def run_cell(shell: Any, line: str, cell: str) -> None:
    if line.strip():
        raise ValueError(f"%%diagnose takes no arguments, but got {line.strip()!r}")
    source = shell.transform_cell("pass\n" + cell)  # so that lines count as in the cell
    name = shell.compile.cache(source, shell.execution_count - 1, raw_code=f"%%diagnose\n{cell}")
    module = ast.parse(source, name)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    sketches: dict[Site, tuple[Snapshot, int]] = {}

    class Sketcher(Rule):
        """Keeps, for each line, a snapshot of a graph and the last node that the line made."""

        def sketch(self, tensors: list[Any], site: Site, fresh: bool = False) -> None:
            outputs = [("", t) for t in tensors if getattr(t, "grad_fn", None) is not None]
            if not outputs or any(internals.is_func_wrapper(t) for _, t in outputs):
                return
            graph = walk.in_engine_order(t.grad_fn for _, t in outputs)
            spread_origins(graph)
            picture = walk.describe(graph, outputs, shell_names(shell))
            for position, node in reversed(list(enumerate(graph))):
                if fresh or sketches.get(origin(node).site, (picture,))[0] is picture:
                    sketches[origin(node).site] = (picture, position)
            sketches.setdefault(site, (picture, 0))

        def before_backward(self, backward: Pass) -> None:
            if backward.sampled and not backward.nested:
                self.sketch(backward.roots, backward.mark.site, fresh=True)

        def failed(self, failure: Failure) -> None:
            if failure.call:
                self.sketch(failure.call.inputs, failure.site)

        def call(self, call: Call) -> None:
            ends_here = not any(tensor.grad_fn is not None for tensor in call.outputs)
            if ends_here and call.site not in sketches and len(sketches) < _MOST_SKETCHES:
                with suppress(RuntimeError):
                    self.sketch(call.inputs, call.site)

    report = None
    try:
        with recording(extra=[Sketcher]) as report:
            exec(compile(module, name, "exec"), shell.user_global_ns, shell.user_ns)
            if isinstance(last, ast.Expr):
                code = compile(ast.Expression(last.value), name, "eval")
                if (value := eval(code, shell.user_global_ns, shell.user_ns)) is not None:
                    display(value)
    finally:
        if report is not None:
            display(report)
            if report.findings and (picture := _picture(report.findings[0], sketches)):
                display(picture)


def shell_names(shell: Any) -> dict[str, Any]:
    kinds = (torch.Tensor, torch.nn.Module)
    return {k: v for k, v in shell.user_ns.items() if issubclass(type(v), kinds) and k[0] != "_"}


def _picture(finding: Finding, sketches: dict[Site, tuple[Snapshot, int]]) -> Picture | None:
    lines = [
        (finding.culprit, finding.role),
        *((Site(f, n), role) for f, n, role in finding.related),
    ]
    for site, role in lines:
        if site in sketches:
            graph, position = sketches[site]
            if finding.fatal and graph.blocked_at is not None:
                return draw_marked(
                    graph, graph.blocked_at, "The red frame is where backward stops."
                )
            note = f"The red frame is the node at line {site.line}: {role}."
            return draw_marked(graph, position, note)
    return None
