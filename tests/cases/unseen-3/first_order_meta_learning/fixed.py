import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(8):
    opt.zero_grad()
    for task in range(2):
        x = torch.randn(12, 1)
        y = torch.sin(x + torch.rand(()))
        grads = torch.autograd.grad(F.mse_loss(net(x[:6]), y[:6]), list(net.parameters()))
        fast = {k: p - 0.1 * g for (k, p), g in zip(net.named_parameters(), grads)}
        F.mse_loss(torch.func.functional_call(net, fast, x[6:]), y[6:]).backward()
    opt.step()
