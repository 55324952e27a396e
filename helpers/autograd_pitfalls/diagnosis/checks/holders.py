"""Search the heap for what keeps the graphs of finished steps alive.

Budget: six searches in a run, each when twice as many steps' graphs are alive as at the last. Each
goes through the heap four times and through the live graphs twice. A container is then watched for
as many steps as have run.
"""

import gc
from collections import Counter, defaultdict, deque
from itertools import islice
from types import FrameType
from typing import Any

from torch import Tensor, nn

from ...graph import walk
from ...graph.internals import GradFn, grad_fn_of
from ..capture.history import Pass, Round, last_run, origin, spread_origins
from ..capture.watcher import Watcher
from ..facts import ContainerGrew, GraphsLeftInGrad, GraphsPiledUp, Site
from .lines import LineWatch

_PILE = 3  # finished steps whose graphs are all still alive
_SEARCHES = 6
_SAMPLE = 6  # lines, and tensors from each, whose owners are looked for


class Holders(Watcher):
    def start(self) -> None:
        self.searches = self.watch_until = 0
        self.worth_a_search = _PILE + 2  # live rounds
        self.watch = LineWatch(self.history)

    def after_backward(self, backward: Pass) -> None:
        mark = backward.mark
        if mark.step > self.watch_until:
            self.flush()
        alive = len(self.history.rounds)
        if alive >= self.worth_a_search and self.searches < _SEARCHES and not backward.nested:
            self.searches += 1
            self.worth_a_search, self.watch_until = 2 * alive - 2, 2 * mark.step
            if self.search():
                self.searches = _SEARCHES
            elif mark.create_graph and backward.accumulates:
                self.note(GraphsLeftInGrad(mark.site))

    def flush(self) -> None:
        self.watch.stop()

    def search(self) -> bool:
        """Either one tensor's graph takes in many rounds, or a container has one from each."""
        plain = {id(Tensor), id(nn.Parameter)}  # a parameter that was written to has a graph too
        live = [(t, n) for t in gc.get_objects() if id(type(t)) in plain and (n := grad_fn_of(t))]
        graph = walk.in_engine_order(node for _, node in live)
        spread_origins(graph)
        outdated = self.outdated(graph)
        if joins := self.joins(graph, outdated):
            self.note(GraphsPiledUp(joins.most_common(1)[0][0], joined=True))
            return True
        by_line: dict[Site, dict[Round, Tensor]] = defaultdict(dict)
        inner = {target for edges in graph.values() for target, _ in edges}  # held by the graph
        for tensor, node in live:
            made = origin(node)
            if made.round and made.round is not self.history.round and node not in inner:
                by_line[made.site].setdefault(made.round, tensor)
        old = {origin(node).site for node in outdated - inner}
        piles = ((at, kept) for at, kept in by_line.items() if len(kept) >= _PILE and at in old)
        level = {
            id(tensor): (tensor, {(site, number)})
            for site, kept in islice(piles, _SAMPLE)
            for number, tensor in enumerate(islice(kept.values(), _SAMPLE))
        }
        live.clear()
        for kept in by_line.values():
            kept.clear()
        if found := _container(level):
            self.follow(*found)
        return bool(found)

    def outdated(self, graph: walk.Graph) -> set[GradFn]:
        """The nodes with work behind them whose own parameters have since had several steps.

        Other optimizers' steps finish nothing: an actor's graphs wait while its critic trains.
        """
        due: dict[GradFn, int | None] = {}  # the tick before which that holds, if any is optimized
        found: set[GradFn] = set()
        for node in reversed(graph):
            behind = [target for target, _ in graph[node] if target is not None]
            ticks = [tick for target in behind if (tick := due[target]) is not None]
            if walk.is_leaf(node) and self.history.leaf(node.variable).optimizer:
                writes = self.history.writes_after(node.variable, 0)
                ticks = [([0] * _PILE + [w.tick for w in writes if w.how == "step"])[-_PILE]]
            due[node] = tick = max(ticks, default=None)
            if behind and (origin(node).tick < (tick or 0) or found.intersection(behind)):
                found.add(node)
        return found | {node for node, tick in due.items() if tick is None}

    def joins(self, graph: walk.Graph, outdated: set[GradFn]) -> Counter[Site]:
        """The lines that merge graphs into one that spans many rounds, and that no pass has run."""
        rounds: dict[GradFn, set[Round | None]] = {}
        joins: Counter[Site] = Counter()
        for node in reversed(graph):
            behind = [rounds[target] for target, _ in graph[node] if target is not None]
            every = {origin(node).round}.union(*behind) - {None, self.history.round}
            rounds[node] = set(islice(every, _PILE))
            if len(every) >= _PILE and len(behind) > 1 and node in outdated and not last_run(node):
                joins[origin(node).site] += 1
        return joins

    def follow(self, container: Any, made: Site) -> None:
        """`history.append(loss)` is no torch call."""
        self.note(GraphsPiledUp(made, joined=False))
        last = _newest(container)

        def grew() -> bool:
            nonlocal last
            before, last = last, _newest(container)
            return last != before and last[0] >= before[0]

        self.watch.start(grew, lambda at: self.note(ContainerGrew(made, at)))


def _newest(container: Any) -> tuple[int, int]:
    items = container.values() if isinstance(container, dict) else container
    return len(container), id(next(reversed(items), None))


def _container(level: dict[int, tuple[Any, set[tuple[Site, int]]]]) -> tuple[Any, Site] | None:
    """A list, dict or deque that leads, within a few references, to one line's tensors from
    several rounds. `level` has each thing by its id, with the lines and rounds that it leads to."""
    for _ in range(3):
        things = tuple(thing for thing, _ in level.values())
        ours = {id(things), *map(id, level.values())}
        above = {}
        for owner in gc.get_referrers(*things) if things else ():
            if id(owner) in ours or isinstance(owner, FrameType):
                continue
            if isinstance(owner, dict) and "__name__" in owner:
                continue
            members = [level[id(item)][1] for item in gc.get_referents(owner) if id(item) in level]
            marks = set().union(*members)
            for site, count in Counter(site for site, _ in marks).most_common(1):
                if count >= _PILE and isinstance(owner, list | dict | deque):
                    return owner, site
            above[id(owner)] = (owner, marks)
        level = dict(islice(above.items(), 4 * _SAMPLE**2))
    return None
