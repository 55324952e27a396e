import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
x = torch.randn(28, 4)
for epoch in range(4):
    for i, rows in enumerate(x.split(4)):
        (F.mse_loss(net(rows), rows[:, :1]) / (3 if i < 6 else 1)).backward()
        if i % 3 == 2 or i == 6:
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            opt.step()
            opt.zero_grad(set_to_none=False)
