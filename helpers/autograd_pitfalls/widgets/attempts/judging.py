"""Run an attempt at an exercise and compare what it did."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from ...course import symptoms
from ...frames import let_go, own_lines
from ...pictures.text import error_text
from .cells import defined_last
from .differences import Raised, agree
from .runs import Run
from .watching import Watch

Trial = Callable[[Any], Mapping[str, Any]]
_LAST_LINES = 3  # enough to reach the attempt from an error in what it called


@dataclass(frozen=True)
class Outcome:
    observed: dict[str, Any]
    error: BaseException | None = None
    lines: tuple[str, ...] = ()  # where the error was raised
    warnings: tuple[str, ...] = ()
    run: Run = field(default_factory=Run)
    route: frozenset[str] = frozenset()  # `lines`, with the trial's own


def observe(trial: Trial, attempt: Any, *, watched: bool = True) -> Outcome:
    observed, error, lines, watch = {}, None, [], Watch(trial)
    with _seeded(), torch.enable_grad(), warnings.catch_warnings(record=True) as caught:
        try:
            with watch.over(attempt) if watched else nullcontext(attempt) as given:
                observed = {label: settled(value) for label, value in trial(given).items()}
        except (Exception, SystemExit) as raised:
            error, lines = raised, own_lines(raised)
            let_go(error)
            if isinstance(error, AttributeError):
                error.obj = None  # what lacked the attribute, which may hold a graph
    said = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    shown = (lines[1:] or lines) if watched else lines  # [0] is the trial
    return Outcome(observed, error, tuple(shown), said, watch.run, frozenset(lines))


@contextmanager
def _seeded() -> Iterator[None]:
    """Every attempt meets the same random numbers, and the notebook's streams are left alone."""
    kind = torch.get_default_device().type
    if backend := kind != "cpu" and getattr(torch, kind, None):
        with torch.random.fork_rng(range(backend.device_count()), device_type=kind):
            torch.manual_seed(0)
            yield
    else:
        with torch.random.fork_rng([], device_type="cpu"):
            torch.default_generator.manual_seed(0)  # torch.manual_seed would reset a GPU's too
            yield


def settled(value: Any) -> Any:
    """A value that no graph, device or later write can reach."""
    if type(value) in (list, tuple):
        return type(value)(map(settled, value))
    if isinstance(value, Exception):
        return Raised(type(value), error_text(value), tuple(own_lines(value)[-_LAST_LINES:]))
    return value.detach().cpu().clone() if isinstance(value, torch.Tensor) else value


def alike(first: Outcome, second: Outcome, tolerance: float) -> bool:
    """Whether two attempts went wrong in the same way."""
    if first.error or second.error:
        return _gist(first.error) == _gist(second.error)
    return first.observed.keys() == second.observed.keys() and all(
        agree(value, second.observed[label], tolerance) for label, value in first.observed.items()
    )


def identical(first: Outcome, second: Outcome) -> bool:
    """Whether they gave the very same results, or the same error after as many passes."""
    same_course = [*map(str, first.run.events)] == [*map(str, second.run.events)]
    return same_course and str(first.error) == str(second.error) and alike(first, second, 1e-6)


def _gist(error: BaseException | None) -> str:
    """Numbers tell one clash of shapes from another, but one overwrite is much like the next."""
    text = str(error)
    if symptoms.cause(text) == "modified":
        text = re.sub(r"\d+", "", text)
    return type(error).__name__ + text[:120]


def defined_by(source: str, namespace: Mapping[str, Any]) -> Any:
    """Run `source` among a copy of the notebook's variables, and return what it defines last."""
    code = compile(source, "<exercise>", "exec")
    if not (name := defined_last(source)):
        raise ValueError(f"This code must define a function or a class:\n{source}")
    scope = dict(namespace)
    exec(code, scope)
    return scope[name]


def vocabulary(source: str) -> set[str]:
    """The attributes and keyword arguments that some code uses, outside its comments."""
    code = re.sub(r"#.*", "", source)
    return {(a or b).rstrip("_") for a, b in re.findall(r"\.([a-z]\w*)|(\w+) ?= ?True", code)}
