import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 10), nn.Tanh(), nn.Linear(10, 3))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
readings = torch.randn(40, 4)
tomorrow = readings[:, :3].masked_fill(torch.rand(40, 3) < 0.2, float("nan"))

def observed_error(forecast, truth):
    present = ~truth.isnan()
    return ((forecast[present] - truth[present]) ** 2).mean()

history = []
for epoch in range(8):
    opt.zero_grad()
    loss = observed_error(net(readings), tomorrow)
    loss.backward()
    opt.step()
    history.append(loss.item())
print(history)
