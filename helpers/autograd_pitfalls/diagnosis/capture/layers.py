"""Which module made a node, where one line makes such nodes in several."""

from collections import defaultdict

from ...graph.internals import sequence_number
from ..facts import Birth, Site
from .history import Pass, origin
from .watcher import Watcher


class Layers(Watcher):
    def before_sample(self, backward: Pass) -> None:
        by_line = defaultdict[tuple[Site, type], dict[int, Birth]](dict)
        for node in backward.graph:
            if module := (made := origin(node)).scope.module:
                by_line[made.site, type(node)][sequence_number(node)] = module
        for (site, _), modules in by_line.items():
            for number, module in modules.items() if len(set(modules.values())) > 1 else ():
                self.history.run.layers.setdefault((number, site.file, site.line), module)
