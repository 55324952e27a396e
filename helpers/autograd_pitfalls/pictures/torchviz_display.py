"""Let a bare `make_dot(...)` show itself with no Graphviz on PATH."""

import re
from typing import Any

from . import graphviz_process
from .picture import Picture
from .text import counted

_ADDRESS = re.compile(r"^\t(\d{6,})(?: -> (\d{6,}))?", re.MULTILINE)


def install() -> None:
    import graphviz

    graphviz.Digraph._repr_mimebundle_ = _bundle


def _bundle(graph: Any, *_: object, **__: object) -> dict[str, str]:
    source = tidy(graph.source)
    try:
        svg = graphviz_process.render(source, "svg", graph.engine).decode()
    except graphviz_process.LayoutError as error:
        return {"text/plain": f"No picture: {error}. draw() folds large graphs; try it instead."}
    svg = re.sub(r"<!--.*?-->\s*", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    alt = "A Graphviz picture."
    if "darkolivegreen1" in source:
        nodes = re.findall(r"^\t\d+ \[label=(\w+)\]$", source, re.MULTILINE)
        listed = ", ".join(nodes[:12]) + (", …" if len(nodes) > 12 else "")
        alt = f"torchviz's picture of {counted(len(nodes), 'node')}{listed and ': '}{listed}."
    return Picture(svg, alt)._repr_mimebundle_()


def tidy(source: str) -> str:
    """torchviz's DOT, made safe to lay out and the same on every run."""
    numbers: dict[str, int] = {}

    def renumber(match: re.Match[str]) -> str:
        ends = [numbers.setdefault(end, len(numbers)) for end in match.groups() if end]
        return "\t" + " -> ".join(map(str, ends))

    if "darkolivegreen1" in source:  # torchviz names its boxes by memory address
        source = _ADDRESS.sub(renumber, source)
        # It also sets `ranksep` on the nodes, where it has no effect.
        source = source.replace("\tgraph [", "\tgraph [ranksep=0.25 ", 1)
    # The Graphviz in pygraphviz's wheels crashes on a label whose first line is empty.
    return re.sub(r'label="(?:\n|\\n)+ ?', 'label="', source)
