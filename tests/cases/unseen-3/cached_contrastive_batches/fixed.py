import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 4))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(8):
    x = torch.randn(8, 6)
    chunks = torch.cat([x, x + 0.1 * torch.randn_like(x)]).split(4)
    with torch.no_grad():
        z = torch.cat([net(c) for c in chunks])
    z.requires_grad_()
    F.cross_entropy(z[:8] @ z[8:].T, torch.arange(8)).backward()
    opt.zero_grad()
    for c, g in zip(chunks, z.grad.split(4)):
        net(c).backward(g)
    opt.step()
