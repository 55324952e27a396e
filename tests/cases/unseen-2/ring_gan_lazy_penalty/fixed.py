import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
maker = nn.Sequential(nn.Linear(3, 12), nn.ReLU(inplace=True), nn.Linear(12, 2))
judge = nn.Sequential(nn.utils.spectral_norm(nn.Linear(2, 12)), nn.LeakyReLU(0.2, inplace=True), nn.Linear(12, 1))
maker_opt, judge_opt = (torch.optim.Adam(m.parameters(), lr=0.003) for m in (maker, judge))
for it in range(10):
    real = F.normalize(torch.randn(16, 2), dim=1).requires_grad_(it % 4 == 0)
    fake = maker(torch.randn(16, 3))
    judge.zero_grad()
    verdict = judge(real)
    real_loss = F.softplus(-verdict).mean()
    if real.requires_grad:
        (slope,) = torch.autograd.grad(verdict.sum(), real, create_graph=True)
        real_loss = real_loss + slope.square().sum(1).mean()
    real_loss.backward()
    F.softplus(judge(fake.detach())).mean().backward()
    judge_opt.step()
    maker.zero_grad()
    loss = F.softplus(-judge(fake)).mean()
    loss.backward()
    maker_opt.step()
print(loss.item())
