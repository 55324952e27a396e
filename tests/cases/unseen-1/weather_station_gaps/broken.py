import torch
from torch import nn

torch.manual_seed(0)

def observed_mse(pred, target):
    known = ~target.isnan()
    error = (pred - target) ** 2
    return error[known].mean()

model = nn.Linear(5, 3)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
x = torch.randn(24, 5)
readings = x[:, :3].clone()
readings[torch.rand(24, 3) < 0.2] = float("nan")
for step in range(4):
    opt.zero_grad()
    loss = observed_mse(model(x), readings)
    loss.backward()
    opt.step()
    print(loss.item())
