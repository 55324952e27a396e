import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Leaky(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("membrane", torch.zeros(4, width))

    def forward(self, current):
        level = 0.8 * self.membrane + current
        spikes = torch.sigmoid(4 * (level - 1))
        self.membrane = (level - spikes).detach()
        return spikes

net = nn.Sequential(nn.Linear(3, 6), Leaky(6), nn.Linear(6, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
for frame in torch.randn(10, 4, 3):
    loss = F.mse_loss(net(frame), frame[:, :1])
    loss.backward()
    opt.step()
    opt.zero_grad()
print(loss.item())
