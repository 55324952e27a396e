"""Snapshots taken during a diagnosis, so that a report can show its guilty node."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from ...graph import internals, walk
from ...graph.model import Snapshot, Source
from ...graph.origins import Spot
from ...graph.sources import sources
from ...pictures.drawing import draw, draw_marked
from ...pictures.picture import Picture
from ..facts import UNKNOWN, Birth, Leaf, Site
from ..findings import Finding
from . import births
from .history import Call, History, Origin, Pass, Raised, last_run, origin, spread_origins
from .watcher import Watcher

_MOST_LINES, _MOST_PER_LINE, _MOST_PASSES = 60, 3, 8
_MOST_NODES = 100_000  # in all, for one cell. Past that, only a line's first error is sketched.
_TROUBLE = "The red frame marks the node in trouble."


class Sketch(NamedTuple):
    graph: Snapshot
    positions: list[int]  # of the nodes that one line made, its last first
    numbers: list[int]  # every node's sequence number


class Sketcher(Watcher):
    """Notes no facts. `start` forgets the sketches, and is called again for each cell."""

    on_request = True

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.origins = _Origins(history)

    def start(self) -> None:
        self.sketches: dict[tuple[str, int], Sketch] = {}
        self.passes: list[Sketch] = []  # the first few, in which faults are noticed, and the last
        self.tries: Counter[Site] = Counter()
        self.errors: set[tuple[Site, bool]] = set()
        self.budget = _MOST_NODES

    def sketch(
        self, tensors: Sequence[Any], site: Site, newest: bool, graph: walk.Graph | None = None
    ) -> None:
        outputs = [("", t) for t in tensors if isinstance(t, Tensor) and internals.grad_fn_of(t)]
        if not outputs or any(internals.is_func_wrapper(tensor) for _, tensor in outputs):
            return
        if graph is None or len(outputs) < len(tensors):
            graph = walk.in_engine_order(tensor.grad_fn for _, tensor in outputs)
            spread_origins(graph)
        self.budget -= len(graph)
        leaves = {node: self.history.leaf(node.variable) for node in filter(walk.is_leaf, graph)}
        names = {name: node.variable for node, leaf in leaves.items() if (name := leaf.name)}
        origins = [leaves.get(node) or origin(node) for node in graph]
        snapshot = self.origins.added(walk.describe(graph, outputs, names), graph, origins)
        made: dict[tuple[str, int], Sketch] = {}
        numbers = list(map(internals.sequence_number, graph))
        for position, birth in enumerate(origins):
            if (line := birth.site[:2]) not in made:
                made[line] = Sketch(snapshot, [], numbers)
            made[line].positions.append(position)
        own = made.setdefault(site[:2], Sketch(snapshot, [0], numbers))
        if newest:
            self.passes[_MOST_PASSES:] = [own]
        for line, sketch in made.items():
            if newest or sketch is own or line not in self.sketches:
                self.sketches[line] = sketch

    def before_sample(self, backward: Pass) -> None:
        if not backward.nested and self.budget > 0:
            self.sketch(backward.roots, backward.mark.site, newest=True, graph=backward.whole)

    def failed(self, failure: Raised) -> None:
        if (key := (failure.site, bool(failure.backward))) in self.errors:
            return
        self.errors.add(key)
        if failure.call:
            births.learn_names(self.history)
            self.sketch(failure.call.inputs, failure.site, newest=False)
        elif failure.backward and (self.budget <= 0 or not failure.backward.sampled):
            self.sketch(failure.backward.roots, failure.site, newest=True)

    def any_call(self, call: Call) -> None:
        """Graphs that no backward pass will show: those that end here, or go on after one."""
        if self.budget <= 0 or len(self.tries) >= _MOST_LINES:
            return
        nodes = list(filter(None, map(internals.grad_fn_of, call.inputs)))
        ends = not any(map(internals.grad_fn_of, call.outputs))
        wanted = nodes and (
            any(map(last_run, nodes)) or ends and call.site[:2] not in self.sketches
        )
        if wanted and self.tries[call.site] < _MOST_PER_LINE:
            self.tries[call.site] += 1
            self.sketch(call.inputs if ends else call.outputs, call.site, newest=False)

    def painter(self, findings: Sequence[Finding]) -> Callable[[], Picture] | None:
        """What draws the graph of the first finding that has one, or else the largest pass."""
        for finding in findings:
            if marked := self.marked(finding):
                graph, node, note = marked
                about = "" if finding is findings[0] else f"For {finding.kind}: "
                return partial(draw_marked, graph, node, about + note)
        sketches = self.passes or self.sketches.values()
        largest = max(sketches, key=lambda sketch: len(sketch.numbers), default=None)
        return partial(draw, largest.graph, stop=False) if largest else None

    def marked(self, finding: Finding) -> tuple[Snapshot, int, str] | None:
        """The arguments of `draw_marked`."""
        for graph, _, numbers in reversed(self.passes):
            if finding.node in numbers:
                return graph, numbers.index(finding.node), _TROUBLE
        related = [((file, line), role) for file, line, role in finding.related]
        for site, role in [(finding.culprit[:2], finding.role), *related]:
            if site not in self.sketches:
                continue
            graph, positions, _ = self.sketches[site]
            resized = [i for i, node in enumerate(graph.nodes) if node.resized]
            if resized:
                return graph, resized[0], _TROUBLE
            named = [i for i in positions if graph.nodes[i].name in finding.message.split()]
            note = f'The red frame goes with the line marked "{role}".'
            return graph, (named or positions)[0], note
        return None


class _Origins:
    """Gives a snapshot the lines and modules that the recorder saw, as `trace` would have.

    The recorder reads the stack only in a line's first rounds. A later graph gets the modules of
    an earlier one with the same nodes, lines and leaves, and otherwise none.
    """

    def __init__(self, history: History) -> None:
        self.history = history
        self.spots: dict[tuple[str, int], list[Spot]] = {}
        self.modules: dict[int, list[Birth | None]] = {}  # by the hash of what a graph is made of

    def added(self, snapshot: Snapshot, graph: walk.Graph, born: list[Origin | Leaf]) -> Snapshot:
        """All that could change is read now. Few sketches are ever drawn, so the rest waits."""
        made = [o for o in born if isinstance(o, Origin)]
        for code, line in {o.site: o.callers[0] for o in made if o.callers}.values():
            if (code.co_filename, line) not in self.spots:
                spots = [(code, start) for start, _, number in code.co_lines() if number == line]
                self.spots[code.co_filename, line] = spots[:1] + spots[-1:]
        places = [o.site if isinstance(o, Origin) else o for o in born]
        key = hash((*(type(node).__name__ for node in graph), *places))
        if all(o.callers or o.site == UNKNOWN for o in made):
            if len(self.modules) >= _MOST_LINES:
                del self.modules[next(iter(self.modules))]
            self.modules[key] = [o.parent if isinstance(o, Leaf) else o.scope.module for o in born]
        modules = self.modules.get(key, [None] * len(born))
        roots = {birth.root for birth in set(modules) if birth}
        kinds = {b: type(m).__name__ for m, b in self.history.modules.items() if b.root in roots}
        lines = dict.fromkeys(o.site[:2] for o in reversed(made))
        shown = sources(spot for line in lines for spot in self.spots.get(line, ()))
        return Snapshot.when_needed(partial(_placed, snapshot, places, modules, kinds, shown))


def _placed(
    snapshot: Snapshot,
    places: list[Site | Leaf],
    modules: list[Birth | None],
    kinds: dict[Birth, str],
    shown: dict[str, Source],
) -> Snapshot:
    if snapshot.traced:
        return snapshot
    nodes = []
    for node, place, birth in zip(snapshot.nodes, places, modules, strict=True):
        if isinstance(place, Site) and place != UNKNOWN:
            node = node._replace(file=place.file, line=place.line)
        nodes.append(node._replace(module=birth.name if birth else None))
    types = {birth.name: kind for birth, kind in kinds.items()}
    return replace(snapshot, nodes=tuple(nodes), sources=shown, module_types=types)
