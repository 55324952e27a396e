import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(10):
    penalty = sum(p.detach().square().sum() for p in model.parameters())  # expect: cut-graph
    optimizer.zero_grad()
    (sum([(model(inputs) - targets).square().mean(), 0.01 * penalty])).backward()
    optimizer.step()
