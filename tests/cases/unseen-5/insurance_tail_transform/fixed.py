import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class BoxCox(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.power = nn.Parameter(torch.full((columns,), 0.5))

    def forward(self, amounts):
        present = amounts > 0
        safe = torch.where(present, amounts, torch.ones_like(amounts))
        return torch.where(present, (safe ** self.power - 1) / self.power, 0.0)


claims = torch.randn(64, 4).exp()
claims[torch.rand(64, 4) < 0.3] = 0
claims[torch.rand(64, 4) < 0.1] = float("nan")
cost = claims.nansum(1, keepdim=True).log1p()
cost[::7] = float("nan")
settled = cost.isfinite()

model = nn.Sequential(BoxCox(4), nn.Linear(4, 1))
opt = torch.optim.Adam(model.parameters(), lr=0.03)
for step in range(10):
    loss = F.mse_loss(model(claims)[settled], cost[settled]).sqrt()
    opt.zero_grad()
    loss.backward()
    opt.step()
    with torch.no_grad():
        model[0].power.clamp_(0.05, 2.0)
    print(loss.item())
