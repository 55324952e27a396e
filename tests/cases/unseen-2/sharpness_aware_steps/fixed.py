import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 3))
params = list(net.parameters())
opt = torch.optim.SGD(params, lr=0.1, momentum=0.9)
for x in torch.randn(10, 16, 6):
    y = x[:, :3].argmax(1)
    loss = F.cross_entropy(net(x), y)
    loss.backward()
    with torch.no_grad():
        size = torch.stack([p.grad.norm() for p in params]).norm() + 1e-12
        nudges = [0.05 * p.grad / size for p in params]
        for p, nudge in zip(params, nudges):
            p += nudge
    opt.zero_grad()
    F.cross_entropy(net(x), y).backward()
    with torch.no_grad():
        for p, nudge in zip(params, nudges):
            p -= nudge
    opt.step()
    opt.zero_grad()
print(loss.item())
