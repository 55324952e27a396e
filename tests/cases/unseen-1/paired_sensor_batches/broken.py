import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1, bias=False)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
inputs = torch.empty(8, 4)

def load(chunk):
    inputs.data.copy_(chunk)
    return inputs

for pair in torch.randn(5, 2, 8, 4):
    losses = [F.mse_loss(model(load(chunk)), chunk[:, :1]) for chunk in pair]
    opt.zero_grad()
    sum(losses).backward()
    opt.step()
print([value.item() for value in losses])
