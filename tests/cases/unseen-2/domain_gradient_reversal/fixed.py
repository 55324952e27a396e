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
    def backward(ctx, upstream):
        return -ctx.strength * upstream, None

body, label_head, domain_head = nn.Sequential(nn.Linear(5, 10), nn.Tanh()), nn.Linear(10, 2), nn.Linear(10, 2)
opt = torch.optim.SGD(nn.ModuleList([body, label_head, domain_head]).parameters(), lr=0.1)
domains = torch.arange(24) // 12
for step, x in enumerate(torch.randn(10, 24, 5)):
    h = body(x + domains[:, None])
    loss = F.cross_entropy(label_head(h[:12]), (x[:12, 0] > 0).long())
    loss = loss + F.cross_entropy(domain_head(Reverse.apply(h, step / 10)), domains)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
