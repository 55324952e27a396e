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
        self.shared = nn.Linear(5, 8)
        self.adapters = nn.ModuleDict({lang: nn.Linear(8, 5) for lang in ("de", "fr")})

    def forward(self, x, lang):
        return self.adapters[lang](self.shared(x).tanh())

def main():
    model = nn.parallel.DistributedDataParallel(Translator())
    opt = torch.optim.SGD(model.parameters(), lr=0.05)
    for x, lang in zip(torch.randn(4, 8, 5), ["de", "fr"] * 2):
        opt.zero_grad()
        loss = F.mse_loss(model(x, lang), x)
        loss.backward()
        opt.step()
    print(loss.item())

main()
dist.destroy_process_group()
