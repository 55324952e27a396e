"""Domain-adversarial training with a reversal strength rising from zero."""
import torch
import torch.nn as nn
import torch.nn.functional as F
import math

torch.manual_seed(0)
class GradReverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -ctx.strength * grad, None
features = nn.Sequential(nn.Linear(6, 16), nn.ReLU())
label_head, domain_head = nn.Linear(16, 2), nn.Linear(16, 2)
opt = torch.optim.SGD(nn.ModuleList([features, label_head, domain_head]).parameters(), 0.05)
for step in range(12):
    source, target = torch.randn(16, 6), torch.randn(16, 6) + 0.5
    h = features(torch.cat([source, target]))
    strength = 2 / (1 + math.exp(-10 * step / 12)) - 1
    loss = F.cross_entropy(label_head(h[:16]), (source[:, 0] > 0).long())
    loss += F.cross_entropy(domain_head(GradReverse.apply(h, strength)), torch.arange(32) // 16)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
