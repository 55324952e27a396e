import os
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
net = nn.Sequential(nn.Linear(5, 10, bias=False), nn.BatchNorm1d(10), nn.ReLU(inplace=True), nn.Linear(10, 1))
model = nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True)
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for first, second in torch.randn(8, 2, 12, 5):
    with model.no_sync():
        (F.mse_loss(model(first), first[:, :1]) / 2).backward()
    loss = F.mse_loss(model(second), second[:, :1]) / 2
    loss.backward()
    opt.step()
    opt.zero_grad()
    report = loss.detach().clone()
    dist.all_reduce(report)
print(report.item())
dist.destroy_process_group()
