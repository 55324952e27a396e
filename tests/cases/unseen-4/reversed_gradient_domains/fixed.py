import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -ctx.strength * grad, None

nets = nn.ModuleDict({
    "features": nn.Sequential(nn.Linear(5, 12), nn.ReLU()),
    "label": nn.Linear(12, 2),
    "domain": nn.Linear(12, 2),
})
opt = torch.optim.Adam(nets.parameters(), lr=0.02)
domain = torch.arange(2).repeat_interleave(24)
for step in range(10):
    x = torch.randn(48, 5)
    x[:, 4] += 2 * domain
    features = nets["features"](x)
    task = F.cross_entropy(nets["label"](features[:24]), (x[:24, 0] > 0).long())
    confusion = F.cross_entropy(nets["domain"](Reverse.apply(features, step / 10)), domain)
    opt.zero_grad()
    task.backward(retain_graph=True)
    confusion.backward()
    opt.step()
    print(step, task.item(), confusion.item())
