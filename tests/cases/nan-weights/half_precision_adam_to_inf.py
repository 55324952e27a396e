import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
model.half()
optimizer = torch.optim.Adam(head.parameters(), lr=1e-3)
body.requires_grad_(False)
for _ in range(4):
    optimizer.zero_grad()
    (1e-4 * model(inputs.half()).float().mean()).backward()
    optimizer.step()  # expect: nan-weights
