import torch
from torch import nn

torch.manual_seed(0)
inputs = torch.randn(64, 8)
targets = inputs @ torch.randn(8, 2)
model = nn.Linear(8, 2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
keep = torch.ones_like(model.weight)

for step in range(30):
    if step == 9:
        keep = (model.weight.abs() > model.weight.abs().median()).float()
        model.weight.data *= keep
    optimizer.zero_grad()
    nn.functional.mse_loss(model(inputs), targets).backward()
    model.weight.grad *= keep  # expect: frozen-weights-move
    optimizer.step()
