import torch
import torch.nn.functional as F
from torch import nn
import torch.distributed as dist

torch.manual_seed(0)

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
net = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 1)))
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(8):
    a, b = torch.randn(2, 6, 4)
    with net.no_sync():
        F.mse_loss(net(a), a[:, :1]).backward()
    F.mse_loss(net(b), b[:, :1]).backward()
    opt.step()
    opt.zero_grad()
dist.destroy_process_group()
