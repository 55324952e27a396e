import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(16, 4)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

for step in range(20):
    inputs = torch.randn(32, 16)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(inputs), inputs[:, :4]).backward()
    sizes = model.weight.grad.abs()
    model.weight.grad.mul_(sizes >= sizes.flatten().topk(6).values[-1])
    model.bias.grad.mul_(torch.rand_like(model.bias) < 0.3)
    optimizer.step()
