import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Sign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w):
        ctx.save_for_backward(w)
        return w.sign()

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0].abs() <= 1)

first, last = nn.Linear(6, 8), nn.Linear(8, 2)
opt = torch.optim.Adam([*first.parameters(), *last.parameters()], lr=0.02)
for step in range(10):
    x = torch.randn(16, 6)
    out = last(F.linear(x, Sign.apply(first.weight), first.bias).tanh())
    opt.zero_grad()
    F.cross_entropy(out, x[:, :2].argmax(1)).backward()
    opt.step()
    first.weight.data.clamp_(-1, 1)
