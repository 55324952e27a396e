"""The cost of one step beside a fresh `draw`, and how `replay` grows with the graph."""

import tracemalloc
from functools import partial

import torch

from autograd_pitfalls import draw, replay
from timing import medians, report


def chain(nodes: int) -> torch.Tensor:
    value = torch.ones(64, requires_grad=True)
    for _ in range(nodes - 2):
        value = value.tanh()
    return value.sum()


def open_stepper(loss: torch.Tensor) -> object:
    return replay(loss, retain_graph=True).widget


def peak_bytes(loss: torch.Tensor) -> int:
    tracemalloc.start()
    open_stepper(loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    for nodes in (10, 1_000):
        loss = chain(nodes)
        forward = replay(loss, retain_graph=True).widget.children[0].children[1]
        step, fresh = medians(forward.click, partial(draw, loss), rounds=9)
        report(f"one step / draw, {nodes:,} nodes", step / fresh, "<= 0.1", f"{step * 1e3:.1f} ms")

    small, large = chain(100), chain(1_000)
    short, long = medians(partial(open_stepper, small), partial(open_stepper, large), rounds=7)
    report("replay's time, 1,000 / 100 nodes", long / short, "<= 10", f"{long:.2f} s")
    little, much = peak_bytes(small), peak_bytes(large)
    report(
        "replay's memory, 1,000 / 100 nodes", much / little, "about 10", f"{much / 2**20:.1f} MiB"
    )


if __name__ == "__main__":
    main()
