import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Trainer:
    def __init__(self, model):
        self.model = model
        self.opt = torch.optim.Adam(model.parameters(), lr=0.01, eps=1e-15)
        self.scaler = torch.amp.GradScaler("cpu", init_scale=2.0 ** 24)

    def step(self, x, metres):
        self.opt.zero_grad()
        with torch.autocast("cpu", dtype=torch.float16):
            tenths_of_mm = self.model(x)
        loss = F.mse_loss(1e-4 * tenths_of_mm.float(), metres)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.opt)
        self.scaler.update()
        return loss.item()

model = nn.Sequential(
    nn.Linear(8, 24),
    nn.ReLU(),
    nn.Linear(24, 1),
)
trainer = Trainer(model)
settings = torch.randn(64, 8)
thickness = 1e-4 * (1 + 0.5 * settings[:, :1])
for step in range(10):
    print(step, trainer.step(settings, thickness))
