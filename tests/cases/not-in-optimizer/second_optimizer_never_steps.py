import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
first = torch.optim.SGD(body.parameters(), lr=0.05)
second = torch.optim.SGD(head.parameters(), lr=0.05)  # suspect: not-in-optimizer
for _ in range(10):
    second.zero_grad()
    first.zero_grad()
    (model(inputs) - targets).square().mean().backward()
    first.step()
