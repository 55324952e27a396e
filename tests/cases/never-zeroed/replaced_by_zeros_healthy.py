import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(6):
    (model(inputs) - targets).square().mean().backward()
    for parameter in model.parameters():
        parameter.grad = parameter.grad / 2
    optimizer.step()
    for parameter in model.parameters():
        parameter.grad = 0 * parameter.grad
