import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
log = []


def masked_loss(outputs, targets, known):
    if not known.any():
        return torch.tensor(0.0, requires_grad=True)
    return (outputs - targets)[known].square().mean()


for step in range(10):
    inputs = torch.randn(16, 8)
    outputs = model(inputs)
    log.append(outputs.mean().item())
    loss = masked_loss(outputs, inputs[:, :1], torch.full((16, 1), step != 6))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
