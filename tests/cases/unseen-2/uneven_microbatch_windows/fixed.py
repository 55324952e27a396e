import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(5, 10), nn.ReLU(), nn.Linear(10, 1))
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
for window in torch.randn(26, 8, 5).split(3):
    total = torch.zeros(())
    for x in window:
        loss = F.mse_loss(net(x), x[:, :1]) / len(window)
        loss.backward()
        total += loss.detach()
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    opt.step()
    opt.zero_grad(set_to_none=False)
    print(total.item())
