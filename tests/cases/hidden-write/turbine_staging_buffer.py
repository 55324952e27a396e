# only on the CPU: no other device shares memory with NumPy
import numpy as np

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Stager:
    def __init__(self, rows, columns):
        self.scratch = np.empty((rows, columns), dtype=np.float32)

    def __call__(self, raw):
        np.subtract(raw, raw.mean(0), out=self.scratch)  # expect: hidden-write
        return torch.from_numpy(self.scratch)  # expect: hidden-write


rng = np.random.default_rng(0)
stage = Stager(24, 6)
model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))
opt = torch.optim.Adam(model.parameters(), lr=0.02)


def pair_loss(first, second):
    wear_first = model(stage(first)).squeeze(1)
    wear_second = model(stage(second)).squeeze(1)
    worse = torch.from_numpy(first[:, 0] > second[:, 0]).float()
    return F.binary_cross_entropy_with_logits(wear_first - wear_second, worse)


for step in range(10):
    first, second = rng.normal(size=(2, 24, 6))
    loss = pair_loss(first, second)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
