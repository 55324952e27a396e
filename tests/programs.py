"""Seeded random programs, for comparing our account of a graph with torchviz's and the engine's."""

import random

import torch


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


class Negate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.sign = -1
        return -x

    @staticmethod
    def backward(ctx, grad):
        return ctx.sign * grad


def patch(a, b):
    out = a.clone()
    out[0] = b[1]
    return out


OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: (a @ b).tanh(),
    lambda a, b: a.t(),
    lambda a, b: a.relu(),
    lambda a, b: a.sigmoid() * 2,
    lambda a, b: a.sin(),
    lambda a, b: a[torch.tensor([2, 0, 1])],
    lambda a, b: torch.cat([a, b]).chunk(2)[1].clone(),
    lambda a, b: torch.where(a > 0, a, b),
    lambda a, b: a.softmax(0),
    lambda a, b: Cube.apply(a.tanh()),
    lambda a, b: Negate.apply(a),
    patch,
]


def program(seed):
    """The loss, the leaves that require a gradient, and every tensor on the way."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    leaves = [torch.randn(3, 3, requires_grad=True) for _ in range(3)]
    tensors = [torch.randn(3, 3), *leaves]
    for _ in range(rng.randint(2, 12)):
        tensors.append(rng.choice(OPERATIONS)(rng.choice(tensors[-3:]), rng.choice(tensors)))
    return (tensors[-1] + tensors[-2] + leaves[0]).sum(), leaves, tensors


def sabotage(seed, tensors):
    """Overwrite one tensor, or run backward from one. Either may or may not matter."""
    rng = random.Random(seed)
    victim = rng.choice(tensors)
    if seed % 2 and victim.requires_grad:
        victim.sum().backward()
    else:
        victim.detach().add_(1)
