"""Choose the device, seed, and say which was chosen."""

import os
import random
from numbers import Integral

import numpy as np
import torch

from .graph import internals
from .pictures import torchviz_display

VARIABLE = "AUTOGRAD_PITFALLS_DEVICE"


def available() -> list[str]:
    """The devices that `setup` accepts on this machine."""
    found = ["cpu"] + [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        found.append("mps")
    return [*found, "lazy"]


def choose(device: str | torch.device | None = None) -> torch.device:
    """The argument, else the environment variable, else CUDA if present, else the CPU."""
    source = "" if device is not None else f" (from {VARIABLE})"
    if device is None:
        device = os.environ.get(VARIABLE) or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).strip().lower().partition(":")
    wanted = f"{kind}:{index or 0}"
    here = available()
    if wanted not in [name if ":" in name else f"{name}:0" for name in here]:
        raise RuntimeError(
            f"Device {str(device)!r}{source} is not available to torch {torch.__version__} "
            f"on this machine. Available: {', '.join(here)}."
        )
    # With its index, so that the result compares equal to the `.device` of a tensor made on it.
    return torch.device("cpu" if kind == "cpu" else wanted)


def setup(device: str | torch.device | None = None, seed: int = 0) -> torch.device:
    """Make a device the default, seed Python, NumPy and torch, and print one line."""
    if not isinstance(seed, Integral):
        raise TypeError(f"seed must be a whole number, not {seed!r}")
    seed, chosen = int(seed), choose(device)
    if chosen.type == "lazy":
        internals.start_lazy_backend()
    # Any explicit default, "cpu" too, routes every torch call through Python. None does not.
    torch.set_default_device(None if chosen.type == "cpu" else chosen)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
    torchviz_display.install()
    print(f"torch {torch.__version__} on {chosen}")
    return chosen
