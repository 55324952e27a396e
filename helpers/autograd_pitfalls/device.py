"""Choose a device that works, seed, and say which was chosen."""

import atexit
import gc
import os
import random
import sys
import warnings
from numbers import Integral
from typing import NamedTuple

import numpy as np
import torch

from .graph import internals
from .graph.tracing import trace_notebook
from .pictures import graphviz_process, torchviz_display

VARIABLE = "AUTOGRAD_PITFALLS_DEVICE"


class Choice(NamedTuple):
    device: torch.device
    passed_over: tuple[str, ...] = ()  # a sentence for each GPU that was tried and failed


def available() -> list[str]:
    """The devices that torch reports on this machine. Only `fault` tells whether one works."""
    found = ["cpu", *_gpus()]
    if torch.backends.mps.is_available():
        found.append("mps")
    name = torch._C._get_privateuse1_backend_name()  # of a backend from another package
    if backend := getattr(torch, name, None):
        found += [f"{name}:{i}" for i in range(backend.device_count())]
    return found


def _gpus() -> list[str]:
    # Unlike is_available(), this counts a GPU whose driver is too old, so `fault` can say so.
    with warnings.catch_warnings(action="ignore"):
        return [f"cuda:{i}" for i in range(torch.cuda.device_count())]


def fault(device: torch.device) -> str | None:
    """What goes wrong in a small forward and backward pass on a device, or None."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # the error says the same in one line
            internals.aside(),
            torch.inference_mode(False),  # which also turns gradients on
        ):
            x = torch.ones(2, 2, dtype=torch.float32, device=device, requires_grad=True)
            (x @ x).sum().backward()
            right = x.grad is not None and x.grad.tolist() == [[4, 4], [4, 4]]
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None if right else "the gradient of a matrix product came out wrong"


def choose(device: str | torch.device | None = None) -> Choice:
    """The argument, else the environment variable, else a CUDA GPU that works, else the CPU."""
    if device is not None:
        return Choice(_requested(str(device), ""))
    if name := os.environ.get(VARIABLE):
        return Choice(_requested(name, f" (from {VARIABLE})"))
    passed_over: tuple[str, ...] = ()
    for gpu in map(torch.device, _gpus()):
        if not (reason := fault(gpu)):
            return Choice(gpu, passed_over)
        passed_over += (f"{gpu} was passed over, because a trial on it failed: {reason}",)
    return Choice(torch.device("cpu"), passed_over)


def _requested(name: str, source: str) -> torch.device:
    kind, _, index = name.strip().lower().partition(":")
    # With its index, so that the result compares equal to the `.device` of a tensor made on it.
    wanted = f"{kind}:{index or 0}"
    if wanted == "cpu:0":
        return torch.device("cpu")
    if wanted == "lazy:0":
        internals.start_lazy_backend()
        return torch.device(wanted)
    here = available()
    if wanted not in [found if ":" in found else f"{found}:0" for found in here]:
        raise RuntimeError(
            f"Device {name!r}{source} is not available to torch {torch.__version__} "
            f"on this machine. Available: {', '.join(here)}."
        )
    if reason := fault(torch.device(wanted)):
        raise RuntimeError(
            f"Device {name!r}{source} is there, but does not work with torch {torch.__version__}: "
            f"{reason}\nAsk for 'cpu' instead, or install a torch built for this device."
        )
    return torch.device(wanted)


def _spare_full_collections() -> None:
    """Each walks all that torch has imported: several times as the first optimizer imports
    Dynamo, and again as the kernel ends. Young cycles are collected as ever."""
    young, middle, full = gc.get_threshold()
    gc.set_threshold(young, middle, max(full, 100))
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)


def setup(
    device: str | torch.device | None = None, seed: int = 0, *, trace: bool = True
) -> torch.device:
    """Make a device the default, seed Python, NumPy and torch, and say which device it is.

    In IPython, all that follows is traced unless `trace` is false.
    """
    if not isinstance(seed, Integral):
        raise TypeError(f"seed must be a whole number, not {seed!r}")
    seed, (chosen, passed_over) = int(seed), choose(device)
    # Any explicit default, "cpu" too, routes every torch call through Python. None does not.
    torch.set_default_device(None if chosen.type == "cpu" else chosen)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
    torchviz_display.install()
    if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        trace_notebook(bool(trace))
        _spare_full_collections()
        graphviz_process.start()
    print(f"torch {torch.__version__} on {chosen}", *passed_over, sep="\n")
    return chosen
