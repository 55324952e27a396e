import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def station_error(predicted, measured):
    present = ~measured.isnan()
    squared = (predicted - measured) ** 2
    return squared[present].mean()

x = torch.randn(20, 4)
y = x @ torch.randn(4, 3)
y[torch.rand(20, 3) < 0.2] = float("nan")
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(6):
    opt.zero_grad()
    loss = station_error(net(x), y)
    loss.backward()
    opt.step()
    print(loss.item())
