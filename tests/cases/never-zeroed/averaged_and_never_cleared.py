import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(6):
    for x, y in zip(inputs.chunk(2), targets.chunk(2), strict=True):
        (model(x) - y).square().mean().backward()  # expect: never-zeroed
    body.weight.grad, body.bias.grad = body.weight.grad / 2, body.bias.grad.clone().mul(0.5)
    for parameter in head.parameters():
        parameter.grad /= 2
    optimizer.step()
