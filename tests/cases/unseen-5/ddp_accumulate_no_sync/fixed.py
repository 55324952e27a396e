import contextlib
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Linear(6, 12)
        self.heads = nn.ModuleList(nn.Linear(12, 3) for _ in range(3))

    def forward(self, x, language):
        return self.heads[language](self.shared(x).tanh())


model = nn.parallel.DistributedDataParallel(Translator(), find_unused_parameters=True)
opt = torch.optim.Adam(model.parameters(), lr=0.03)
for index, x in enumerate(torch.randn(20, 24, 6)):
    last = index % 2 == 1
    with contextlib.nullcontext() if last else model.no_sync():
        loss = F.cross_entropy(model(x, index % 3), x[:, :3].argmax(1))
        (loss / 2).backward()
    if last:
        opt.step()
        opt.zero_grad()
        print(loss.item())
dist.destroy_process_group()
