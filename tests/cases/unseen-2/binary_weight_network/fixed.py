import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Binarize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w):
        ctx.save_for_backward(w)
        return w.sign()

    @staticmethod
    def backward(ctx, upstream):
        return upstream * (ctx.saved_tensors[0].abs() <= 1)

hidden, head = nn.Linear(8, 16), nn.Linear(16, 2)
opt = torch.optim.Adam([*hidden.parameters(), *head.parameters()], lr=0.02)
for x in torch.randn(10, 24, 8):
    h = F.linear(x, Binarize.apply(hidden.weight) / 3, hidden.bias).relu()
    loss = F.cross_entropy(head(h), (x[:, 0] > 0).long())
    opt.zero_grad()
    loss.backward()
    opt.step()
    hidden.weight.data.clamp_(-1, 1)
print(loss.item())
