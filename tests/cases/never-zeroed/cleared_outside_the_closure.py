import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.LBFGS(model.parameters(), lr=0.1, max_iter=3)


def closure():
    loss = (model(inputs) - targets).square().mean()
    loss.backward()
    return loss


for _ in range(4):
    optimizer.zero_grad()  # expect: never-zeroed
    optimizer.step(closure)
