import os
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)

class Intent(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = nn.Linear(6, 10)
        self.heads = nn.ModuleDict({code: nn.Linear(10, 3) for code in ("en", "de")})

    def forward(self, x, language):
        return self.heads[language](self.shared(x).tanh())

model = nn.parallel.DistributedDataParallel(Intent(), find_unused_parameters=True)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for language, x in zip(["en", "de"] * 4, torch.randn(8, 12, 6)):
    loss = F.cross_entropy(model(x, language), x[:, :3].argmax(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
dist.destroy_process_group()
