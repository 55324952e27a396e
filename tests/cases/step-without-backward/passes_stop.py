import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(15):
    optimizer.zero_grad()
    loss = (model(inputs) - targets).square().mean()
    if step < 5:
        loss.backward()
    optimizer.step()  # suspect: step-without-backward
