import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class WeightedPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, window):
        ctx.shape = x.shape
        ctx.save_for_backward(window)
        return (x * window).sum(-1)

    @staticmethod
    def backward(ctx, grad):
        (window,) = ctx.saved_tensors
        return grad.unsqueeze(-1).expand(ctx.shape) * window, None

class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 6, 3, padding=1)
        self.out = nn.Linear(6, 1)
        self.register_buffer("window", torch.hann_window(16) / 8)

    def forward(self, x):
        return self.out(WeightedPool.apply(self.conv(x).tanh(), self.window))

model = Detector()
opt = torch.optim.Adam(model.parameters(), lr=0.03)
for step in range(10):
    real = (torch.randn(16, 1, 16) + 1).requires_grad_()
    score = model(real)
    (slope,) = torch.autograd.grad(score.sum(), real, create_graph=True)
    loss = F.softplus(-score).mean() + F.softplus(model(torch.randn(16, 1, 16))).mean()
    opt.zero_grad()
    (loss + slope.square().sum((1, 2)).mean()).backward()
    opt.step()
    print(step, loss.item())
