import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

loss = torch.tensor(0.0)
for inputs in torch.randn(3, 16, 8):
    loss += model(inputs).square().mean().item()  # expect: cut-graph
loss.backward()
optimizer.step()
