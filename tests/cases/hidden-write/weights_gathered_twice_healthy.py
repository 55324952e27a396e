# not on the mock: it has no process group
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

torch.manual_seed(0)
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
mesh = init_device_mesh(torch.get_default_device().type, (1,))
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
for part in (model[0], model[2], model):
    fully_shard(part, mesh=mesh, reshard_after_forward=True)
optimizer = torch.optim.Adam(model.parameters())
for x in torch.randn(4, 8, 4):
    optimizer.zero_grad()
    (model(x) - model(2 * x) - x).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
