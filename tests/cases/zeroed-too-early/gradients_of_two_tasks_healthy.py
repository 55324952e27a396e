import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(6):
    found = []
    for y in (targets, targets.abs()):
        loss = (model(inputs) - y).square().mean()
        found.append((model.zero_grad(), loss.backward(), [p.grad for p in model.parameters()])[2])
    for parameter, first, second in zip(model.parameters(), *found, strict=True):
        parameter.grad = first + second
    optimizer.step()
