import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Trainer:
    def __init__(self, model):
        self.model = model
        self.opt = torch.optim.SGD(model.parameters(), lr=0.3)
        self.scaler = torch.amp.GradScaler("cpu", init_scale=2.0 ** 20)

    def step(self, pings, labels):
        self.opt.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            loss = F.cross_entropy(self.model(pings), labels)
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.opt)
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.scaler.step(self.opt)
        self.scaler.update()
        return loss.item()


def survey(count):
    pings = torch.randn(count, 8)
    return pings, (pings[:, 0] + pings[:, 1] > 0).long()


trainer = Trainer(nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2)))
pings, labels = survey(32)
for step in range(12):
    print(trainer.step(pings, labels))
