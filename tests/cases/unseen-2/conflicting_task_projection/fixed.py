import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Linear(12, 2))
params = list(net.parameters())
opt = torch.optim.SGD(params, lr=0.1)
for x in torch.randn(10, 16, 5):
    out = net(x)
    losses = [F.mse_loss(out[:, 0], x[:, 0]), F.mse_loss(out[:, 1], -x[:, 0] + x[:, 1])]
    flat = []
    for loss in losses:
        opt.zero_grad()
        loss.backward(retain_graph=loss is not losses[-1])
        flat.append(torch.cat([p.grad.flatten() for p in params]))
    a, b = flat
    clash = (a @ b).clamp(max=0)
    merged = a - clash / (b @ b) * b + b - clash / (a @ a) * a
    for p, g in zip(params, merged.split([p.numel() for p in params])):
        p.grad = g.view_as(p).clone()
    opt.step()
print([loss.item() for loss in losses])
