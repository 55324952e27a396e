"""A binary network whose sign() has a surrogate gradient on purpose."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
class SignSTE(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sign()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * (x.abs() <= 1)
first, last = nn.Linear(8, 32), nn.Linear(32, 2)
opt = torch.optim.Adam([*first.parameters(), *last.parameters()], 1e-2)
for step in range(12):
    x = torch.randn(32, 8)
    h = SignSTE.apply(F.linear(x, SignSTE.apply(first.weight), first.bias) / 3)
    loss = F.cross_entropy(last(h), (x.sum(1) > 0).long())
    opt.zero_grad()
    loss.backward()
    opt.step()
    with torch.no_grad():
        first.weight.clamp_(-1, 1)
print(loss.item())
