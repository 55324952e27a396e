import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(3):
    optimizer.zero_grad()
    (model(inputs) - targets).square().mean().backward()
    optimizer.step()

for _ in range(10):
    features = body(inputs).tanh().detach()  # suspect: cut-graph
    optimizer.zero_grad()
    (head(features) - targets).square().mean().backward()
    optimizer.step()
