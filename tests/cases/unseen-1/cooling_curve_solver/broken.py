import torch
from torch import nn

torch.manual_seed(0)

def build():
    net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    return torch.compile(net, backend="aot_eager")

def residual(net, t):
    u = net(t)
    (du,) = torch.autograd.grad(u.sum(), t, create_graph=True)
    return (du + u - t.cos()).square().mean()

net = build()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(4):
    loss = residual(net, torch.rand(16, 1, requires_grad=True))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
