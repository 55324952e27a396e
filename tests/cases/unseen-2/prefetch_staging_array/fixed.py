import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Linear(12, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
stream = torch.randn(21, 32, 5)
staging = stream[0].clone()

def prefetch(index):
    staging.data.copy_(stream[index])

for i in range(20):
    opt.zero_grad()
    loss = F.mse_loss(net(staging), stream[i].sum(1, keepdim=True))
    loss.backward()
    opt.step()
    prefetch(i + 1)
print(loss.item())
