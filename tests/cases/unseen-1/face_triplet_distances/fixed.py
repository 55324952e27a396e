import torch
from torch import nn

torch.manual_seed(0)

def pairwise(z):
    squared = (z[:, None] - z[None]).pow(2).sum(-1)
    return (squared + 1e-8).sqrt()

def margin_loss(z, labels):
    d = pairwise(z)
    same = (labels[:, None] == labels[None]).float()
    return (same * d + (1 - same) * (1 - d).relu()).mean()

net = nn.Linear(8, 4)
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for faces in torch.randn(4, 12, 8):
    loss = margin_loss(net(faces), torch.arange(12) % 3)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(loss.item())
