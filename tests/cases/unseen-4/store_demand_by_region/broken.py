import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

REGIONS = ("north", "south", "coast")

class DemandModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(6, 16), nn.GELU())
        self.heads = {r: nn.Linear(16, 1) for r in REGIONS}

    def forward(self, x, region):
        return self.heads[region](self.trunk(x)).squeeze(-1)

class Trainer:
    def __init__(self, model):
        self.model = model
        self.opt = torch.optim.AdamW(model.parameters(), lr=0.02)

    def step(self, data):
        self.opt.zero_grad()
        loss = sum(F.huber_loss(self.model(x, r), y) for r, (x, y) in data.items())
        loss.backward()
        self.opt.step()
        return loss.item()

data = {}
for i, region in enumerate(REGIONS):
    x = torch.randn(32, 6)
    data[region] = (x, x[:, i] + 0.5 * i)
trainer = Trainer(DemandModel())
for epoch in range(10):
    print(epoch, trainer.step(data))
