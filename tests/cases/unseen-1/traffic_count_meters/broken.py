import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Meter:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def update(self, value, n):
        self.total = self.total + value * n
        self.count += n

model = nn.Sequential(nn.Linear(7, 16), nn.ReLU(), nn.Linear(16, 1))
opt = torch.optim.Adam(model.parameters(), lr=0.01)
meter = Meter()
for x in torch.randn(40, 8, 7):
    loss = F.l1_loss(model(x), x[:, :1].abs())
    opt.zero_grad()
    loss.backward()
    opt.step()
    meter.update(loss, len(x))
print(f"{meter.total / meter.count:.3f}")
