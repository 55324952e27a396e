"""Run an attempt at an exercise and compare what it did. Nothing here displays."""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..frames import let_go, own_lines

Trial = Callable[[Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Outcome:
    observed: dict[str, Any]
    error: BaseException | None = None
    lines: tuple[str, ...] = ()  # where the error was raised
    warnings: tuple[str, ...] = ()


def observe(trial: Trial, attempt: Any) -> Outcome:
    """Every attempt meets the same random numbers, and the notebook's own stream is left alone."""
    device = torch.get_default_device()
    gpus = [device] if device.type == "cuda" else []
    with (
        torch.random.fork_rng(gpus),
        torch.enable_grad(),
        warnings.catch_warnings(record=True) as caught,
    ):
        torch.manual_seed(0)
        try:
            observed = {label: settled(value) for label, value in trial(attempt).items()}
        except (Exception, SystemExit) as error:
            lines = own_lines(error)
            let_go(error)
            return Outcome({}, error, tuple(lines[1:] or lines))  # the first is the trial's own
    return Outcome(observed, warnings=tuple(dict.fromkeys(str(w.message) for w in caught)))


def settled(value: Any) -> Any:
    """A value that no graph, device or later write can reach."""
    return value.detach().cpu().clone() if isinstance(value, torch.Tensor) else value


def agree(ours: Any, theirs: Any, tolerance: float) -> bool:
    """Equal, to within `tolerance` times the largest magnitude in `theirs`."""
    if not isinstance(theirs, torch.Tensor | float):
        return not isinstance(ours, torch.Tensor) and bool(ours == theirs)
    try:
        a, b = (torch.as_tensor(value, device="cpu").double() for value in (ours, theirs))
    except (TypeError, ValueError, RuntimeError):
        return False
    scale = max((abs(n) for n in b[b.isfinite()].tolist()), default=0) or 1e-3
    return a.shape == b.shape and torch.allclose(a, b, 0, tolerance * scale, equal_nan=True)


def alike(first: Outcome, second: Outcome, tolerance: float) -> bool:
    """Whether two attempts went wrong in the same way."""
    if first.error or second.error:
        return _gist(first.error) == _gist(second.error)
    return first.observed.keys() == second.observed.keys() and all(
        agree(value, second.observed[label], tolerance) for label, value in first.observed.items()
    )


def _gist(error: BaseException | None) -> str:
    return type(error).__name__ + re.sub(r"\d+", "", str(error))[:120]


def defined_by(source: str, namespace: Mapping[str, Any]) -> Any:
    """Run `source` among a copy of the notebook's variables, and return what it defines last."""
    kinds = (ast.FunctionDef, ast.ClassDef)
    names = [statement.name for statement in ast.parse(source).body if isinstance(statement, kinds)]
    if not names:
        raise ValueError(f"This code must define a function or a class:\n{source}")
    scope = dict(namespace)
    exec(compile(source, "<exercise>", "exec"), scope)
    return scope[names[-1]]


def vocabulary(source: str) -> set[str]:
    """The attributes and keyword arguments that some code uses, outside its comments."""
    code = re.sub(r"#.*", "", source)
    return {(a or b).rstrip("_") for a, b in re.findall(r"\.([a-z]\w*)|(\w+) ?= ?True", code)}
