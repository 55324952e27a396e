"""SAM: two backward passes per step with a temporary weight perturbation."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, 3))
params = list(model.parameters())
opt = torch.optim.SGD(params, 0.1, momentum=0.9)
for step in range(10):
    x = torch.randn(32, 6)
    y = x[:, :3].argmax(1)
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    with torch.no_grad():
        norm = torch.stack([p.grad.norm() for p in params]).norm()
        original = [p.clone() for p in params]
        for p in params:
            p.add_(0.05 * p.grad / (norm + 1e-12))
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    for p, old in zip(params, original):
        p.data = old
    opt.step()
    opt.zero_grad()
print(loss.item())
