import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

g = nn.Sequential(nn.Linear(3, 8), nn.ReLU(inplace=True), nn.Linear(8, 2))
d = nn.Sequential(nn.utils.spectral_norm(nn.Linear(2, 8)), nn.LeakyReLU(0.2, True), nn.Linear(8, 1))
og, od = torch.optim.Adam(g.parameters(), 1e-3), torch.optim.Adam(d.parameters(), 1e-3)
for step in range(10):
    fake = g(torch.randn(12, 3))
    d.zero_grad()
    F.softplus(-d(F.normalize(torch.randn(12, 2)))).mean().backward()
    F.softplus(d(fake.detach())).mean().backward()
    od.step()
    g.zero_grad()
    F.softplus(-d(fake)).mean().backward()
    og.step()
