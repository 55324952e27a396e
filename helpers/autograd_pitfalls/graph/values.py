"""A few numbers that stand for a tensor, so that the tensor itself need not be kept."""

import math
from typing import NamedTuple

import torch

from . import internals
from .model import Shape

_SMALL = 16


class Values(NamedTuple):
    shape: Shape
    numbers: tuple[complex, ...] | None = None  # all of them, if there are few
    norm: float | None = None  # of the finite ones
    nans: int = 0
    infs: int = 0

    @property
    def finite(self) -> bool:
        return not (self.nans or self.infs)


def summarise(tensor: torch.Tensor | None) -> Values | None:
    if tensor is None:
        return None
    shape = internals.shape_of(tensor)
    parts = internals.dense_parts(tensor.coalesce() if tensor.is_sparse else tensor)
    if tensor.is_meta or not parts:
        return Values(shape)
    data = parts[-1].detach()
    data = (data.values() if data.is_nested else data).cpu()
    data = data.to(torch.complex128 if data.is_complex() else torch.float64)
    norm, nans, infs = float(torch.linalg.vector_norm(data)), 0, 0
    if not math.isfinite(norm):
        nans, infs = int(data.isnan().sum()), int(data.isinf().sum())
        norm = float(torch.linalg.vector_norm(data[data.isfinite()]))
    small = data.numel() <= _SMALL and tuple(data.shape) == shape
    return Values(shape, tuple(data.flatten().tolist()) if small else None, norm, nans, infs)
