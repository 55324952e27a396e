import torch
from torch import nn

torch.manual_seed(0)

class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        s = b.sigmoid()
        ctx.parts = {"a": a, "s": s}
        return a * s

    @staticmethod
    def backward(ctx, g):
        a, s = ctx.parts["a"], ctx.parts["s"]
        del ctx.parts
        return g * s, g * a * s * (1 - s)

left, right = nn.Linear(4, 3), nn.Linear(4, 3)
x = torch.randn(4, requires_grad=True)
y = Gate.apply(left(x), right(x))
rows = [torch.autograd.grad(value, x, retain_graph=True)[0] for value in y]
print(torch.stack(rows))
