import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
trunk = nn.Sequential(nn.Linear(6, 12), nn.GELU())
heads = nn.ModuleDict({name: nn.Linear(12, 1) for name in ("width", "force", "slip")})
opt = torch.optim.Adam([*trunk.parameters(), *heads.parameters()], lr=0.01)

def task_losses(x):
    shared = trunk(x)
    return [F.mse_loss(head(shared)[:, 0], x[:, i]) for i, head in enumerate(heads.values())]

for x in torch.randn(8, 16, 6):
    opt.zero_grad()
    losses = task_losses(x)
    sum(losses).backward()
    opt.step()
print([part.item() for part in losses])
