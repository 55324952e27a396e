import torch
from torch import nn

torch.manual_seed(0)
base, head = nn.Linear(8, 8).requires_grad_(False), nn.Linear(8, 1)
original = base.weight.clone()
down, up = nn.Parameter(torch.randn(2, 8)), nn.Parameter(torch.zeros(8, 2))
optimizer = torch.optim.Adam([down, up, *head.parameters()])

for step in range(10):
    inputs = torch.randn(16, 8)
    base.weight.data = original + up @ down  # expect: cut-graph
    optimizer.zero_grad()
    nn.functional.mse_loss(head(base(inputs)), inputs[:, :1]).backward()
    optimizer.step()
