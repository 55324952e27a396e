import torch
from torch import nn

inputs, targets = torch.randn(16, 4), torch.randn(16, 1)
body, head = nn.Linear(4, 8), nn.Linear(8, 1)
model = nn.Sequential(body, nn.Tanh(), head)
model.bfloat16()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1e-3 if step < 9 else 1)
for _ in range(14):
    optimizer.zero_grad()
    (model(inputs.bfloat16()).float() - targets).square().mean().backward()
    optimizer.step()
    schedule.step()
