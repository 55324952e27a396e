"""Quantisation-aware training and hard Gumbel gates by the detach trick."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
def fake_quant(w):
    scale = w.detach().abs().max() / 7
    return w + ((w / scale).round() * scale - w).detach()
first, gate, last = nn.Linear(6, 16), nn.Linear(6, 16), nn.Linear(16, 3)
opt = torch.optim.Adam(nn.ModuleList([first, gate, last]).parameters(), 1e-2)
for step in range(12):
    x = torch.randn(32, 6)
    h = fake_quant(F.linear(x, fake_quant(first.weight), first.bias).relu())
    soft = F.gumbel_softmax(gate(x).view(32, 8, 2))
    hard = F.one_hot(soft.argmax(-1), 2).float()
    mask = (hard - soft.detach() + soft).flatten(1)
    loss = F.cross_entropy(last(h * mask), x[:, :3].argmax(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
