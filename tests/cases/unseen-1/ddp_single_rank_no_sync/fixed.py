"""One-rank DDP with no_sync accumulation and bucket-view gradients."""
import torch
import torch.nn as nn
import torch.nn.functional as F
import contextlib
import os
import torch.distributed as dist

torch.manual_seed(0)
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
net = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 3))
model = nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True)
opt = torch.optim.SGD(model.parameters(), 0.1)
for micro in range(20):
    x, sync = torch.randn(16, 6), micro % 2 == 1
    with contextlib.nullcontext() if sync else model.no_sync():
        loss = F.cross_entropy(model(x), x[:, :3].argmax(1)) / 2
        loss.backward()
    if sync:
        opt.step()
        opt.zero_grad()
        logged = loss.detach().clone()
        dist.all_reduce(logged)
dist.destroy_process_group()
print(logged.item())
