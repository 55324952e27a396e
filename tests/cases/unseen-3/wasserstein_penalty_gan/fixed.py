import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

g = nn.Linear(3, 2)
d = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
og, od = torch.optim.RMSprop(g.parameters(), 1e-3), torch.optim.RMSprop(d.parameters(), 1e-3)
for step in range(8):
    d.requires_grad_(True)
    for _ in range(2):
        real = torch.randn(8, 2) + 1
        with torch.no_grad():
            fake = g(torch.randn(8, 3))
        mix = torch.lerp(real, fake, torch.rand(8, 1)).requires_grad_()
        (slope,) = torch.autograd.grad(d(mix).sum(), mix, create_graph=True)
        od.zero_grad()
        (d(fake).mean() - d(real).mean() + 10 * (slope.norm(dim=1) - 1).square().mean()).backward()
        od.step()
    d.requires_grad_(False)
    og.zero_grad()
    (-d(g(torch.randn(8, 3))).mean()).backward()
    og.step()
