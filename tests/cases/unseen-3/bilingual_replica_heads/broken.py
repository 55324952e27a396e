import torch
import torch.nn.functional as F
from torch import nn
import torch.distributed as dist

torch.manual_seed(0)

class Bilingual(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(6, 8)
        self.heads = nn.ModuleDict({"en": nn.Linear(8, 3), "fr": nn.Linear(8, 3)})

    def forward(self, x, language):
        return self.heads[language](self.body(x).relu())

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
net = nn.parallel.DistributedDataParallel(Bilingual())
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for language in ["en", "fr"] * 4:
    loss = F.cross_entropy(net(torch.randn(5, 6), language), torch.randint(3, (5,)))
    opt.zero_grad()
    loss.backward()
    opt.step()
dist.destroy_process_group()
