import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class RMSNormFn(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        inv = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        ctx.save_for_backward(x, gain, inv)
        return x * inv * gain

    @staticmethod
    def backward(ctx, grad):
        x, gain, inv = ctx.saved_tensors
        unit, scaled = x * inv, grad * gain
        grad_x = inv * scaled
        return grad_x, (grad * unit).sum(0)

class RMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return RMSNormFn.apply(x, self.gain)

model = nn.Sequential(nn.Linear(5, 8), RMSNorm(8), nn.GELU(), nn.Linear(8, 1))
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(10):
    x = torch.randn(32, 5)
    loss = F.mse_loss(model(x), x[:, :1] - x[:, 1:2])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
