import torch
from torch import nn

torch.manual_seed(0)
baseline = nn.Linear(8, 1)
model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(10):
    inputs = torch.randn(16, 8)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(inputs), inputs[:, :1]).backward()
    nn.utils.clip_grad_norm_(baseline.parameters(), 1.0)  # expect: clipping-without-effect
    optimizer.step()
