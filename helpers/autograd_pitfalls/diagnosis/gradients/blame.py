"""From measured slopes to findings.

The error in a slope is a sum: what each cut withholds, what each custom backward or hook adds,
and the rest. Each part is measured apart, so that a large or a silenced one hides no other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from torch import Tensor

from ...frames import UNKNOWN, Site
from .. import silencing
from ..capture import traits
from ..findings import Finding, Kind, Place
from ..report.places import label
from ..rules import bigger_runs, cuts, extending, lifetime, unexplained, writing
from .experiment import Experiment
from .report import GradientReport
from .runs import Exit, Key
from .slopes import Verdict, worst

_MOST_CUTS, _MOST_DOUBT = 5, 0.05
_CUTTING = traits.COPY.calls | traits.ESCAPE.calls
_MEANT = " If it is meant, end the marked line with `# pitfalls: ignore[{}]`."
_CUT = replace(cuts.CUT, fix=cuts.CUT.fix.partition(" If ")[0])
_GRAD_OFF = replace(cuts.GRAD_OFF, fix=cuts.GRAD_OFF.fix.partition(" If ")[0])
_HOOK = replace(extending.WRONG, fix="A hook that only watches must return None.", avoid="")
_TWICE = replace(
    extending.INTERMEDIATE, fix=extending.INTERMEDIATE.fix + " Remove any `@once_differentiable`."
)
_UNKNOWN = replace(
    unexplained.UNEXPLAINED,
    fix="Look where those parameters are used for code whose inside cannot be seen: TorchScript, "
    "an extension, a checkpoint that recomputes differently, a hook on a node, or an estimator "
    "such as `gumbel_softmax(hard=True)`.",
)
_SWAMPED = (
    "autograd and finite differences part, but {} adds a constant so large that it may round "
    "the other term away, as in a row that is masked whole. Try float64, or data with no such row."
)
_CAUSES = {
    "copy": (_CUT, "`{}` cut the graph", "cut here"),
    "no slope": (cuts.NO_SLOPE, "sampling passes on no gradient", "cut here"),
    "steps": (cuts.NO_SLOPE, "`{}` passes on no gradient", "cut here"),
    "grad off": (_GRAD_OFF, "gradients were turned off", "turned off here"),
    "gradient": (cuts.NO_CREATE_GRAPH, "a gradient was taken without create_graph", "cut here"),
    "gathered": (bigger_runs.COLLECTIVE, "`{}` cut the graph", "cut here"),
    "write": (writing.HIDDEN, "a tensor changed unseen by autograd", "overwritten here"),
}


class Blame:
    def __init__(self, experiment: Experiment, names: list[str], report: GradientReport) -> None:
        self.experiment, self.base = experiment, experiment.base
        self.names, self.report = names, report
        self.lines: dict[Site, dict[Key, Exit]] = defaultdict(dict)
        for key, exit in self.base.exits.items():
            if exit.family != "steps":
                self.lines[exit.line][key] = exit

    def cuts(self) -> None:
        meant = [line for line in self.lines if self._is_meant(self._cut(line))]
        self.report.silenced += len({line[:2] for line in meant})
        # The last is let move first, so that of two cuts in a row the earlier can show too.
        order = [line for line in reversed(self.lines) if line not in meant]
        found = list(islice(self._search(order, 0, len(order)), _MOST_CUTS))
        while found:
            position, direction, verdict = found.pop()
            line, held = order[position], frozenset(order[:position])
            if not verdict.wrong:
                self._doubt(verdict, f"the value that leaves the graph at {label(*line[:2])}")
            elif twin := next((row for row in found if _cancel(verdict, row[2])), None):
                found.remove(twin)
            else:
                entry = self.experiment.entry(direction, verdict.step, held, held | {line})
                sources = [s for exit in self.lines[line].values() for s in exit.sources]
                self._add(self._cut(line, entry), self._behind(sources), verdict)

    def _search(self, order: list[Site], start: int, end: int) -> Iterator[tuple[int, Any, Any]]:
        if start == end:
            return
        direction, verdict = self.experiment.of_cuts(*(frozenset(order[:n]) for n in (start, end)))
        if not verdict.wrong and verdict.doubt <= _MOST_DOUBT:
            return
        middle, any_half = (start + end) // 2, False
        for half in [(start, middle), (middle, end)] if end - start > 1 else ():
            for found in self._search(order, *half):
                any_half = True
                yield found
        if not any_half:
            yield start, direction, verdict._replace(wrong=verdict.wrong and end - start == 1)

    def _cut(self, line: Site, entry: Site | None = None) -> Finding:
        def evidence(row: tuple[Key, Exit]) -> tuple[bool, bool, bool]:  # `zeros_like` has none
            return row[1].family == "write", row[1].family != "copy", row[0][1] in _CUTTING

        return _finding(*max(self.lines[line].items(), key=evidence), entry)

    def spans(self) -> list[Key]:
        """Returns those whose errors are now accounted for."""
        by_code: dict[tuple[Site, str], list[Key]] = defaultdict(list)
        for key, span in self.base.spans.items():
            by_code[span.lines[0], span.name].append(key)
        excused, groups = list[Key](), self.experiment.groups
        for keys in by_code.values():
            span = self.base.spans[keys[0]]
            verdicts = {group: self.experiment.of_spans(group, keys) for group in groups}
            whole = (self.experiment.of_spans(d, keys) for d in self.experiment.directions)
            if (verdict := worst([*verdicts.values(), *whole])).wrong:
                excused += keys
                what = "changed the gradient" if span.hook else "is not its forward's derivative"
                role = "registered here" if span.name == "a hook" else "applied here"
                finding = (_HOOK if span.hook else extending.WRONG).found(
                    f"{span.name} {what}",
                    span.lines[0],
                    "returned here" if len(span.lines) > 1 else role,
                    {"or here": (None, *span.lines[1:-1])[-1], role: span.lines[-1]},
                )
                if self._is_meant(finding):
                    self.report.silenced += 1
                else:
                    sources = [s for key in keys for s in self.base.spans[key].sources]
                    self._add(finding, _narrowed(self._behind(sources), _off(verdicts)), verdict)
        return excused

    def rest(self, excused: Collection[Key]) -> None:
        measure = self.experiment.of_the_rest
        verdicts = {group: measure(group, excused) for group in self.experiment.groups}
        whole = worst(measure(direction, excused) for direction in self.experiment.directions)
        off = _off(verdicts)
        if off or whole.wrong:
            finding, behind = self._suspect(off)
            if self.base.swamped and not finding.located:
                self.report.undecided.append(_SWAMPED.format(label(*self.base.swamped[:2])))
            elif not any(finding.culprit == other.culprit for other in self.report.findings):
                verdict = worst([*verdicts.values(), whole])
                self._add(finding, _narrowed(behind, off), verdict)
        elif unsure := [n for g, v in verdicts.items() if v.doubt > _MOST_DOUBT for n in g]:
            self._doubt(max(verdicts.values()), self.listed(unsure))
        elif whole.doubt > _MOST_DOUBT:
            self._doubt(whole, "all parameters together")
        self.report.precision = max(whole, *verdicts.values()).doubt

    def _suspect(self, off: list[int]) -> tuple[Finding, list[int]]:
        """For an error that no cut, Function or hook accounts for."""
        message = "a tensor was computed before `compute_loss` ran, and does not follow them"
        suspects = [
            (lifetime.STALE.found(message, line, "used here"), self._behind([node]))
            for line, node in self.base.stale.items()
        ]
        suspects = [(finding, behind) for finding, behind in suspects if behind]
        for span in self.base.differentiated:
            message = f"{span.name} was differentiated, and is right only to first order"
            lines = span.lines[0], "returned here", {"applied here": span.lines[-1]}
            suspects.append((_TWICE.found(message, *lines), self._behind(span.sources)))
        for key, exit in self.base.writes().items():
            changed = not exit.values or exit.values[0].any()
            if changed and not self._is_meant(finding := _finding(key, exit)):
                suspects.append((finding, self._behind(exit.sources)))
        unknown = _UNKNOWN.found("autograd disagrees with finite differences", UNKNOWN, "")
        nobody: tuple[Finding, list[int]] = unknown, []
        return max(suspects, key=lambda row: len({*off} & {*row[1]}), default=nobody)

    def no_graph(self) -> None:
        """The loss has none, and no slope that could be measured says why."""
        exits = [row for row in self.base.exits.items() if self._behind(row[1].sources)]
        steps = [row for row in exits if row[1].family == "steps"]
        for key, exit in (steps or exits)[-1:]:
            return self._add(_finding(key, exit), self._behind(exit.sources))
        message = "the loss has no graph, and no parameter that requires a gradient went into it"
        self.report.findings.append(cuts.FROZEN.found(message, UNKNOWN, ""))

    def _is_meant(self, finding: Finding) -> bool:
        places = [finding.culprit, *(Place(*row[:2]) for row in finding.related)]
        rows = [replace(finding, culprit=place, causes=()) for place in places]
        return len(silencing.without_silenced(rows, (), self.report.notes)) < len(rows)

    def _add(self, finding: Finding, off: list[int], verdict: Verdict | None = None) -> None:
        message = finding.message
        if off:
            message += f": the gradient is off for {self.listed(off)}"
        if verdict:
            claimed, actual = (change / verdict.step / 2 for change in verdict.change[:2])
            digits = 3 + (verdict.doubt < 0.1) + (verdict.doubt < 0.01) + (verdict.doubt < 0.001)
            slopes = f"{claimed + 0:.{digits}g}, and should be {actual:.{digits}g}"
            message += f" (along one direction the slope is {slopes})"
        fix = finding.fix + _MEANT.format(finding.kind) * (finding.kind in _CAN_BE_MEANT)
        self.report.findings.append(replace(finding, message=message, fix=fix))
        self.report.off += [self.names[n] for n in off if self.names[n] not in self.report.off]

    def _doubt(self, verdict: Verdict, subject: str) -> None:
        change = verdict.change
        if change.rounding >= abs(change.actual - change.claimed):
            why = "rounding drowns the loss's change"
        else:
            why = "the loss has a kink, a jump, a NaN or a flat point nearby"
        self.report.undecided.append(
            f"finite differences do not settle for {subject}, because {why}. Try float64, or "
            "other data or weights."
        )

    def listed(self, positions: list[int]) -> str:
        names = [self.names[n] for n in positions]
        return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)

    def _behind(self, sources: Iterable[Any]) -> list[int]:
        """The parameters from which these nodes and leaves were computed."""
        pending, seen = list(sources), dict[int, Any]()
        while pending:
            if (item := pending.pop()) is not None and id(item) not in seen:
                seen[id(item)] = item
                if not isinstance(item, Tensor):
                    pending += [getattr(item, "variable", None), *dict(item.next_functions)]
        return [n for n, leaf in enumerate(self.experiment.parameters) if id(leaf) in seen]


_CAN_BE_MEANT = {kind.name for kind, *_ in _CAUSES.values()} | {_HOOK.name}


def _finding(key: Key, exit: Exit, entry: Site | None = None) -> Finding:
    kind: Kind
    kind, cause, role = _CAUSES[exit.family]
    call = key[1].strip("_")
    call = f"torch.{call}" if call in ("tensor", "as_tensor") else call
    if exit.family == "write" and call in ("numpy", "array"):
        role = "shared with NumPy here, and then overwritten"
    if entry and entry[:2] == exit.line[:2]:
        role += ", and comes back in"
    related = {"computed here": key[0], "comes back in here": entry}
    return kind.found(cause.format(call), exit.line, role, related)


def _off(verdicts: dict[range, Verdict]) -> list[int]:
    return [n for group, verdict in verdicts.items() if verdict.wrong for n in group]


def _narrowed(behind: list[int], measured: list[int]) -> list[int]:
    return [n for n in behind if n in measured] or measured or behind


def _cancel(one: Verdict, other: Verdict) -> bool:
    """As the two uses of the maximum do in a `logsumexp` written by hand."""
    a, b = ((v.change.actual - v.change.claimed) / v.step for v in (one, other))
    return abs(a + b) < 0.01 * abs(a)
