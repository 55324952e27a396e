import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.05)
x = torch.randn(16, 4)
for step in range(8):
    F.mse_loss(net(x), x[:, :1]).backward()
    size = torch.stack([p.grad.norm() for p in net.parameters()]).norm()
    shifts = [0.05 * p.grad / (size + 1e-12) for p in net.parameters()]
    with torch.no_grad():
        for p, e in zip(net.parameters(), shifts):
            p.add_(e)
    opt.zero_grad()
    F.mse_loss(net(x), x[:, :1]).backward()
    with torch.no_grad():
        for p, e in zip(net.parameters(), shifts):
            p.sub_(e)
    opt.step()
    opt.zero_grad()
