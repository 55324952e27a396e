import math

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Harmonics(nn.Module):
    def __init__(self, periods, dtype):
        super().__init__()
        n = len(periods)
        self.register_buffer("omega", 2 * math.pi / torch.tensor(periods, dtype=dtype))
        self.amplitude = nn.Parameter(torch.full((n,), 0.5, dtype=dtype))
        self.phase = nn.Parameter(torch.zeros(n).to(dtype))
        self.level = nn.Parameter(torch.zeros((), dtype=dtype))

    def forward(self, hours):
        angle = hours[:, None] * self.omega + self.phase
        return self.level + (self.amplitude * angle.cos()).sum(-1)

def readings(n):
    hours = 200 * torch.rand(n, dtype=torch.float64)
    lunar = 1.1 * torch.cos(2 * math.pi * hours / 12.42 + 0.9)
    daily = 0.6 * torch.cos(2 * math.pi * hours / 23.93 - 0.7)
    return hours, 0.3 + lunar + daily

model = Harmonics([12.42, 23.93], torch.float64)
opt = torch.optim.Adam(model.parameters(), lr=0.1)
for step in range(10):
    hours, height = readings(128)
    opt.zero_grad()
    loss = F.mse_loss(model(hours), height)
    loss.backward()
    opt.step()
    print(step, loss.item())
