import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.main = nn.Conv2d(8, 3, 3, padding=1)
        self.aux = nn.Conv2d(8, 3, 1)

    def forward(self, images):
        features = self.stem(images).relu()
        return {"main": self.main(features), "aux": self.aux(features)}


def objective(outputs, labels, step):
    weights = {"main": 1.0, "aux": max(0.0, 0.4 - 0.1 * step)}
    return sum(w * F.cross_entropy(outputs[k], labels) for k, w in weights.items() if w > 0)


model = nn.parallel.DistributedDataParallel(Segmenter())
opt = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
for step, images in enumerate(torch.randn(10, 4, 3, 8, 8)):
    loss = objective(model(images), images.argmax(1), step)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
dist.destroy_process_group()
