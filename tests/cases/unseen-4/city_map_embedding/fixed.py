import torch
from torch import nn

torch.manual_seed(0)

def pairwise(points):
    delta = points[:, None] - points[None]
    squared = delta.pow(2).sum(-1)
    return (squared + 1e-9).sqrt()

class Stress(nn.Module):
    def __init__(self, distances):
        super().__init__()
        self.register_buffer("distances", distances)

    def forward(self, points):
        residual = pairwise(points) - self.distances
        return residual.square().mean()

def embed(features, steps):
    net = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 2))
    criterion = Stress(torch.cdist(features, features))
    opt = torch.optim.Adam(net.parameters(), lr=0.03)
    for step in range(steps):
        opt.zero_grad()
        loss = criterion(net(features))
        loss.backward()
        opt.step()
        print(step, loss.item())
    return net

districts = torch.randn(14, 6)
net = embed(districts, 10)
