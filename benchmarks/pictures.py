"""`snapshot` beside torchviz, and how `draw` grows with the graph."""

import torch
from torchviz import make_dot

from autograd_pitfalls import draw, snapshot
from models import transformer, unroll
from timing import medians, report


def main() -> None:
    torch.manual_seed(0)
    model = transformer()
    loss = model(torch.randn(2, 16, 64)).sum()
    theirs, ours = medians(
        lambda: make_dot(loss, dict(model.named_parameters()), show_saved=True),
        lambda: snapshot(loss, model),
        rounds=31,
    )
    detail = f"{theirs * 1e3:.1f} ms, {ours * 1e3:.1f} ms"
    report("make_dot / snapshot, 12-layer transformer", theirs / ours, ">= 5", detail)

    cell = torch.nn.RNNCell(4, 8)
    short, long = unroll(cell, 1_000), unroll(cell, 10_000)
    small, large = medians(lambda: draw(short), lambda: draw(long), rounds=5)
    report(
        "draw, 10,000 / 1,000 RNN steps", large / small, "<= 10", f"{large:.2f} s, {small:.2f} s"
    )


if __name__ == "__main__":
    main()
