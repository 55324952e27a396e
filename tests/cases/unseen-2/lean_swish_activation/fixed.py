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
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return upstream * (s + x * s * (1 - s))

first, last = nn.Linear(4, 12), nn.Linear(12, 1)
opt = torch.optim.SGD([*first.parameters(), *last.parameters()], lr=0.1)
for x in torch.randn(10, 16, 4):
    loss = F.mse_loss(last(Swish.apply(first(x))), x[:, :1].abs())
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
