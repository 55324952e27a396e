import torch
from torch import nn

torch.manual_seed(0)

class Leaky(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        positive = x > 0
        ctx.save_for_backward(positive)
        ctx.slope = slope
        return torch.where(positive, x, slope * x)

    @staticmethod
    def backward(ctx, grad):
        (positive,) = ctx.saved_tensors
        return torch.where(positive, grad, ctx.slope * grad), None

first, second = nn.Linear(3, 16), nn.Linear(16, 1)
opt = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=0.02)

def critic(x):
    return second(Leaky.apply(first(x), 0.2))

for step in range(10):
    real, fake = torch.randn(32, 3) + 1, torch.randn(32, 3)
    mixed = torch.lerp(real, fake, torch.rand(32, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
    loss = critic(fake).mean() - critic(real).mean() + 5 * (slope.norm(dim=1) - 1).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
