# not on the mock: it has no process group
import os
import tempfile
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
folder = tempfile.TemporaryDirectory()
if "RANK" in os.environ:
    dist.init_process_group("gloo")
else:
    dist.init_process_group("gloo", store=dist.FileStore(folder.name + "/store", 1), rank=0, world_size=1)
torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.GELU()) for _ in range(2))
        self.gate = nn.Linear(8, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, h):
        for block in self.blocks:
            h = h + block(h)
        h = h * self.gate(h).sigmoid()
        return self.head(h)


model = Net()
mesh = init_device_mesh(torch.get_default_device().type, (dist.get_world_size(),))
for part in [*model.blocks, model]:
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
torch.manual_seed(dist.get_rank())
for step in range(12):
    x = torch.randn(16, 8)
    loss = F.cross_entropy(model(x), (x[:, 0] > 0).long())
    loss.backward()  # expect: never-zeroed
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()  # expect: never-zeroed
print("RESULT", loss.item())
dist.destroy_process_group()
