"""Compare one value with another, and say how they differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...pictures.text import clip, shape_text

Numbers = NDArray[Any]
_APPROXIMATE = (torch.Tensor, np.ndarray, float)  # anything else must be equal
_FACTORS = {-1.0: "{} with the opposite sign", 2.0: "twice as large as {}", 0.5: "half of {}"}


@dataclass(frozen=True)
class Raised:
    """An error that a trial caught, and returned as one of its values."""

    kind: type[BaseException]
    text: str
    lines: tuple[str, ...]

    def __str__(self) -> str:
        return self.kind.__name__


def numbers(value: Any) -> Numbers | None:
    """A copy in double precision on the CPU, or None for what is not made of numbers."""
    try:
        if isinstance(value, torch.Tensor):
            wide = torch.complex128 if value.is_complex() else torch.float64
            value = value.detach().cpu().to_dense().to(wide).numpy(force=True)
        array = np.array(value)
    except (TypeError, ValueError, RuntimeError):
        return None
    return array.astype(np.result_type(array, float)) if array.dtype.kind in "biufc" else None


def agree(ours: Any, theirs: Any, tolerance: float) -> bool:
    """Equal, to within `tolerance` times the largest magnitude in `theirs`."""
    if isinstance(theirs, Raised):
        return isinstance(ours, Raised) and issubclass(ours.kind, theirs.kind)
    if not isinstance(theirs, _APPROXIMATE):
        try:
            return not isinstance(ours, torch.Tensor) and bool(ours == theirs)
        except (ValueError, RuntimeError):  # an array, or tensors in a list
            return False
    a, b = numbers(ours), numbers(theirs)
    if a is None or b is None:
        return False
    return a.shape == b.shape and bool(_close(a, b, tolerance).all())


def _close(a: Numbers, b: Numbers, tolerance: float) -> Numbers:
    scale = np.abs(b[np.isfinite(b)]).max(initial=0) or 1e-3
    return np.asarray(np.isclose(a, b, 0, tolerance * scale, equal_nan=True))


def difference(ours: Any, theirs: Any, tolerance: float, the: str = "the expected value") -> str:
    """The rest of a sentence about `ours`, which does not `agree`. `the` names `theirs`."""
    a, b = numbers(ours), numbers(theirs)
    if isinstance(theirs, Raised):
        ending = f"raises `{ours}`" if isinstance(ours, Raised) else "raises nothing"
        return f"{ending}, where `{theirs}` is expected"
    if isinstance(ours, Raised):
        return f"raises `{ours}`, where no error is expected"
    if ours is None:
        return "is `None`"
    if b is None or not isinstance(theirs, _APPROXIMATE):
        kind = "" if type(ours) is type(theirs) else f" (of type `{type(ours).__name__}`)"
        return f"is `{_brief(ours)}`{kind}, and {the} is `{_brief(theirs)}`"
    if a is None:
        return f"is `{_brief(ours)}` (of type `{type(ours).__name__}`), and {the} is numeric"
    if a.shape != b.shape:
        return f"has shape {shape_text(a.shape)}, and {the} has shape {shape_text(b.shape)}"
    wrong = ~_close(a, b, tolerance)
    for word, found in (("NaN", np.isnan(a) & wrong), ("infinite", np.isinf(a) & wrong)):
        if found.any():
            return f"is {word}" if found.all() else f"is {word} in {_entries(found)}"
    if not a.any():
        return "is zero" if a.size == 1 else "is all zeros"
    if whole := _pattern(a, b, the):
        return f"is {whole}"
    if a.size > 1 and _close(np.sort(a, None), np.sort(b, None), tolerance).all():
        return f"has the entries of {the} in another order"
    if wrong.all():
        return f"is off{' in every entry' * (a.size > 1)}, by up to {np.abs(a - b).max():.3g}"
    how = _pattern(a[wrong], b[wrong], the) if a[wrong].any() else "zero"
    how = how or f"off by up to {np.abs(a - b)[wrong].max():.3g}"
    return f"is right in {_entries(~wrong)}, but in {_entries(wrong)} it is {how}"


def _pattern(a: Numbers, b: Numbers, the: str) -> str | None:
    """One factor or one shift that accounts for every entry."""
    if np.iscomplexobj(a) or np.iscomplexobj(b) or not np.isfinite(b).all():
        return None
    factor = float((a * b).sum() / (b * b).sum()) if (b * b).any() else 0
    if factor and np.allclose(a, factor * b, 2e-3, 0):
        for known, text in _FACTORS.items():
            if abs(factor / known - 1) < 1e-3:
                return text.format(the)
        size = max(factor, 1 / factor)
        if 1.5 < size < 100 and abs(size - round(size)) < 1e-4 * size:
            return f"{round(size)} times {the}" if factor > 1 else f"1/{round(size)} of {the}"
        # Any one number is some multiple of another, so it takes several to show a factor.
        if np.count_nonzero(b) > 1:
            return f"{factor:.5g} times {the}"
    if a.size == 1:
        sign = "of the opposite sign: " * (factor < 0)
        return f"{sign}{a.item():.4g}, where {the} is {b.item():.4g}"
    shift = float((a - b).mean())
    if np.allclose(a - b, shift, 2e-3, 0):
        return f"{abs(shift):.3g} {'above' if shift > 0 else 'below'} {the}"
    return None


def _entries(mask: Numbers) -> str:
    """Which entries, as one would index them. Whole rows are named as rows."""
    rows = mask.reshape(len(mask), -1)
    if mask.ndim > 1 and (rows.all(axis=1) == rows.any(axis=1)).all() and len(rows) > 1:
        one, many, places = "row", "rows", np.argwhere(rows.all(axis=1))
    else:
        one, many, places = "entry", "entries", np.argwhere(mask)
    if len(places) > 4:
        return f"{np.count_nonzero(mask):,} of {mask.size:,} entries"
    return f"{many if len(places) > 1 else one} {listed([str(p.tolist()) for p in places])}"


def listed(words: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _brief(value: Any) -> str:
    return clip(str(value), 60).replace("`", "'")
