import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return grad * s * (1 + x * (1 - s))

first, last = nn.Conv2d(1, 3, 3), nn.Linear(3, 2)
opt = torch.optim.SGD([*first.parameters(), *last.parameters()], lr=0.1)
x, y = torch.randn(8, 1, 5, 5), torch.randint(2, (8,))
for step in range(8):
    loss = F.cross_entropy(last(Swish.apply(first(x)).mean((2, 3))), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
