import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Trainer:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 64))
        self.opt = torch.optim.Adam(self.net.parameters(), lr=0.01, eps=1e-12)

    def step(self, x, y):
        self.opt.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            out = self.net(x)
        loss = F.mse_loss(out.float() * 1e-3, y)
        loss.backward()
        self.opt.step()
        return loss.item()

trainer = Trainer()
for x in torch.randn(5, 64, 16):
    print(trainer.step(x, 1e-3 * torch.rand(64, 64)))
