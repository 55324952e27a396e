"""What `diagnose` costs beside a plain step and `detect_anomaly`, and how cost and memory grow."""

import argparse
import gc
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median
from typing import Any

import torch
from torch import nn

from autograd_pitfalls import diagnose
from autograd_pitfalls.device import choose
from models import transformer, unroll
from timing import medians, report

DEVICE = choose().device
ON_GPU = DEVICE.type == "cuda"
TARGETS = {"deep narrow net": 1.7, "MLP": 1.3, "transformer": 1.1}


def stack(depth: int, width: int) -> nn.Module:
    return nn.Sequential(*(m for _ in range(depth) for m in (nn.Linear(width, width), nn.Tanh())))


def trainer(model: nn.Module, batch: torch.Tensor) -> Callable[[int], None]:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            (model(batch) - batch).square().mean().backward()
            optimizer.step()

    return train


def now() -> float:
    if not ON_GPU:
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def seconds(train: Callable[[int], None], steps: int, watch: AbstractContextManager[Any]) -> float:
    """For a whole run, so the thorough first passes and the report are counted too."""
    start = now()
    with watch:
        train(steps)
    return now() - start


def watched(train: Callable[[int], None]) -> Callable[[], None]:
    def run() -> None:
        with diagnose():
            train(8)

    return run


def unrolling(length: int) -> Callable[[int], None]:
    cell = nn.RNNCell(4, 4)
    optimizer = torch.optim.Adam(cell.parameters())

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            unroll(cell, length).backward()
            optimizer.step()

    return train


def growth() -> None:
    """Over eight steps, five of which are studied in full."""
    runs = {
        "unroll of 1,000 / 125": [unrolling(length) for length in (125, 1_000)],
        "800 / 100 parameters": [trainer(stack(n, 16), torch.randn(8, 16)) for n in (50, 400)],
    }
    for name, sizes in runs.items():
        small, large = medians(*map(watched, sizes), rounds=3)
        report(f"diagnose, {name}", large / small, "about 8", f"{large:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    warnings.filterwarnings("ignore", "Anomaly Detection has been enabled")
    workloads = {
        "deep narrow net": (stack(100, 16), torch.randn(8, 16)),
        "MLP": (stack(4, 256), torch.randn(64, 256)),
        "transformer": (transformer(layers=4, width=128), torch.randn(8, 64, 128)),
    }
    if ON_GPU:
        workloads["large transformer"] = transformer(12, 768), torch.randn(16, 256, 768)
    for name, (model, batch) in workloads.items():
        train = trainer(model.to(DEVICE), batch.to(DEVICE))
        with diagnose():
            train(2)
        watches = (nullcontext, diagnose, torch.autograd.detect_anomaly)
        rounds = [[seconds(train, steps, watch()) for watch in watches] for _ in range(3)]
        ours, theirs = (median(times[i] / times[0] for times in rounds) for i in (1, 2))
        target = "none" if ON_GPU else f"<= {TARGETS[name]}"
        report(f"diagnose / plain, {name}", ours, target, f"detect_anomaly / plain {theirs:.2f}")
    if ON_GPU:
        return  # the rest does not depend on the device

    growth()
    train, held = trainer(stack(1, 4), torch.randn(2, 4)), []
    tracemalloc.start()
    with diagnose():
        for steps in (1_000, 9_000):
            train(steps)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    report("memory, 10,000 / 1,000 steps", held[1] / held[0], "about 1", f"{held[1] // 1024} KiB")


if __name__ == "__main__":
    main()
