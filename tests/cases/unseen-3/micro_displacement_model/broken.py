import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(6, 16), nn.SiLU(), nn.Linear(16, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.01, eps=1e-16)
x = torch.randn(64, 6)
metres = 1e-4 * x[:, :2]

def objective():
    with torch.autocast("cpu", dtype=torch.float16):
        tenths_of_mm = net(x)
    return F.mse_loss(tenths_of_mm.float() * 1e-4, metres)

for step in range(8):
    opt.zero_grad()
    loss = objective()
    loss.backward()
    opt.step()
print(loss.item())
