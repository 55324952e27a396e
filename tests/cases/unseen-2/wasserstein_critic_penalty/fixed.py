import torch
from torch import nn

torch.manual_seed(0)
critic = nn.Sequential(nn.Linear(2, 16), nn.Softplus(), nn.Linear(16, 1, bias=False))
opt = torch.optim.Adam(critic.parameters(), lr=0.01, betas=(0.5, 0.9))

def lipschitz_term(real, fake):
    blend = torch.lerp(real, fake, torch.rand(len(real), 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(blend).sum(), blend, create_graph=True)
    return (slope.norm(dim=1) - 1).square().mean()

for it in range(10):
    real, fake = torch.randn(24, 2) + 2, torch.randn(24, 2)
    penalty = lipschitz_term(real, fake)
    loss = critic(fake).mean() - critic(real).mean() + 10 * penalty
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
