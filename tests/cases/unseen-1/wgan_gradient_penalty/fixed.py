"""WGAN-GP with a generator update every third batch."""
import torch
import torch.nn as nn

torch.manual_seed(0)
G = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
D = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1))
opt_g = torch.optim.Adam(G.parameters(), 1e-3, betas=(0.0, 0.9))
opt_d = torch.optim.Adam(D.parameters(), 1e-3, betas=(0.0, 0.9))
for step in range(24):
    real = torch.randn(32, 2) + 2
    fake = G(torch.randn(32, 4)).detach()
    eps = torch.rand(32, 1)
    mix = (eps * real + (1 - eps) * fake).requires_grad_(True)
    score = D(mix)
    (grad,) = torch.autograd.grad(score, mix, torch.ones_like(score), create_graph=True)
    loss_d = D(fake).mean() - D(real).mean() + 10 * (grad.norm(dim=1) - 1).square().mean()
    opt_d.zero_grad()
    loss_d.backward()
    opt_d.step()
    if step % 3 == 2:
        opt_g.zero_grad()
        (-D(G(torch.randn(32, 4))).mean()).backward()
        opt_g.step()
print(loss_d.item())
