"""`draw`: the most detailed picture of a graph that still fits a notebook."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..graph.internals import unobserved
from ..graph.model import Snapshot
from ..graph.names import Names
from ..graph.walk import snapshot
from . import fold, panels
from .boxes import Diagram, diagram, verdict
from .graphviz_process import LayoutError
from .picture import Picture
from .scene import Scene, faults_of
from .svg import Layout, lay_out, stacked, to_dot, to_svg
from .text import clip

WIDTH = 860  # pixels: a cell's output in JupyterLab on a 1280-pixel screen
_MOST_UNFOLDED = 30


@dataclass(frozen=True, repr=False)
class Drawing(Picture):
    """A graph's picture. One that has folds is shown live, so that they open."""

    scene: Scene = field(kw_only=True, compare=False)

    @property
    def memory(self) -> panels.Panel:
        """The saved activations, by module and by line."""
        return panels.Panel.of_memory(self.scene.graph)

    @property
    def live(self) -> str:
        scene = self.scene
        caption = list(scene.diagram.caption[: 1 if scene.folded else None])
        if scene.folded and sum(scene.graph.activation_bytes) < scene.graph.saved_bytes:
            caption[0] += " Folds count only activations, and leave out saved weights."
        loose = [clip(out.tensor.name, 40) for out in scene.graph.outputs if out.node is None]
        if scene.folded and loose:
            caption.append(
                f"Without a graph: {', '.join(loose[:5])}{' and more' * (len(loose) > 5)}."
            )
        more = {"alt": self.alt, "caption": caption, "panels": scene.panels()}
        return scene.html("graph", self.html, more)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        still = super()._repr_mimebundle_()
        return still | {"text/html": self.live} if self.scene.folded else still


def draw(outputs_or_snapshot: Any, names: Names = None, *, stop: bool = True) -> Drawing:
    """Picture the graph behind a tensor, a list, tuple or dict of tensors, or a snapshot.

    `stop=False` leaves out where backward would stop, for a graph that no pass is meant to use.
    """
    graph = outputs_or_snapshot
    if not isinstance(graph, Snapshot):
        graph = snapshot(graph, names)
    elif names is not None:
        raise TypeError("A snapshot already has its names: pass `names` to snapshot() instead")
    chosen, layout = fit(graph, stop=stop)
    alt = f"Autograd graph: {verdict(graph, stop)}"
    faults = faults_of(graph) if stop else {}
    scene = Scene(graph, chosen, layout, faults, frozenset(faults))
    return Drawing(to_svg(chosen, layout, alt), alt, to_dot(chosen), scene=scene)


def draw_marked(graph: Snapshot, node: int, note: str) -> Drawing:
    """A picture with one red frame, on the given node, which `note` explains."""

    def mark(plain: Diagram) -> Diagram:
        boxes = (replace(box, mark="alarm" * (node in box.members)) for box in plain.boxes)
        return replace(plain, boxes=tuple(boxes), caption=(note, *plain.caption[1:]))

    chosen, layout = fit(graph, focus=[node], prepare=mark)
    alt = f"Autograd graph, with {graph.nodes[node].name} marked. {note}"
    scene = Scene(graph, chosen, layout, {node: "the marked node"}, frozenset([node]))
    return Drawing(to_svg(chosen, layout, alt), alt, to_dot(chosen), scene=scene)


@unobserved()
def fit(
    graph: Snapshot,
    width: float = WIDTH,
    focus: Collection[int] = (),
    prepare: Callable[[Diagram], Diagram] = lambda plain: plain,
    *,
    stop: bool = True,
) -> tuple[Diagram, Layout]:
    """Fold further and further until the layout is narrow enough. `focus` nodes stay in view."""
    tried: list[fold.Group] | None = None
    for groups in _foldings(graph, focus):
        if groups == tried:
            continue
        tried = groups
        chosen = prepare(diagram(graph, groups, stop))
        try:
            layout = lay_out(chosen)
        except LayoutError as error:
            note = f"{error}, so the boxes are listed in forward order without their arrows."
            return replace(chosen, caption=(*chosen.caption, note)), stacked(chosen)
        if layout.width <= width:
            break
    return chosen, layout


def _foldings(graph: Snapshot, focus: Collection[int]) -> Iterator[list[fold.Group]]:
    if len(graph.nodes) <= _MOST_UNFOLDED:
        yield fold.unfolded(graph)
    for budget in (24, 6, 2):
        yield fold.folded(graph, budget, focus)
