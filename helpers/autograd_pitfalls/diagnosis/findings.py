"""What a diagnosis consists of, and the order in which to tell it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .sites import Site


@dataclass(frozen=True)
class Kind:
    name: str
    lesson: str
    fix: str
    avoid: str  # the tempting fix, and what is wrong with it
    causes: tuple[str, ...] = ()  # the kinds that can be mere consequences of this one


class Related(NamedTuple):
    file: str
    line: int
    role: str


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    fix: str
    avoid: str
    lesson: str
    culprit: Site
    role: str  # what happened on the culprit's line
    related: tuple[Related, ...] = ()
    consequences: tuple["Finding", ...] = ()
    fatal: bool = False  # it explains an exception
    node: int | None = field(default=None, repr=False)  # the guilty one's sequence number
    causes: tuple[str, ...] = field(default=(), repr=False)
    leaves: frozenset[int] = field(default=frozenset(), repr=False)  # the parameters it is about

    def explains(self, other: "Finding") -> bool:
        same_leaves = not (self.leaves and other.leaves and self.leaves.isdisjoint(other.leaves))
        return other.kind in self.causes and same_leaves


def root_causes(findings: Iterable[Finding]) -> list[Finding]:
    """Fold each finding under its cause. What explains an exception comes first."""
    everything = sorted(findings, key=lambda finding: not finding.fatal)
    caused = [f for f in everything if any(g.explains(f) and not f.explains(g) for g in everything)]
    roots: list[Finding] = []
    for finding in [f for f in everything if f not in caused] + caused:
        for position, root in enumerate(roots):
            family = (root, *root.consequences)
            if root.culprit == finding.culprit or any(f.explains(finding) for f in family):
                more = (*root.consequences, finding)
                roots[position] = replace(
                    root, consequences=more, fatal=root.fatal or finding.fatal
                )
                break
        else:
            roots.append(finding)
    return sorted(roots, key=lambda finding: not finding.fatal)
