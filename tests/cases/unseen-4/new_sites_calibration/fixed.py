import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class SiteModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Linear(4, 3)
        self.offset = nn.Parameter(torch.zeros(1, 3))

    def add_sites(self, count):
        grown = self.offset.detach().repeat(count, 1)
        self.offset = nn.Parameter(grown)

    def forward(self, x):
        return self.shared(x) + self.offset

def measurements(sites):
    x = torch.randn(32, sites, 4)
    return x, x[..., :3] + torch.arange(sites)[:, None]

model = SiteModel()
for sites in (1, 4):
    if sites > 1:
        model.add_sites(sites)
    opt = torch.optim.SGD(model.parameters(), lr=0.4)
    for step in range(5):
        x, y = measurements(sites)
        loss = F.mse_loss(model(x), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(sites, step, loss.item())
