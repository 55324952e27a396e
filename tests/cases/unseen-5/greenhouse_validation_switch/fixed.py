import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Validate:
    def __init__(self, x, y, every):
        self.x, self.y, self.every = x, y, every

    def begin(self, model):
        model.eval()
        torch.set_grad_enabled(False)

    def end(self, model):
        model.train()
        torch.set_grad_enabled(True)

    def __call__(self, model, step):
        if (step + 1) % self.every == 0:
            self.begin(model)
            print("validation", F.l1_loss(model(self.x), self.y).item())
            self.end(model)


def fit(model, x, y, callbacks):
    opt = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(10):
        loss = F.mse_loss(model(x), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        for callback in callbacks:
            callback(model, step)


climate = torch.randn(80, 4)
harvest = climate[:, :1] - 0.5 * climate[:, 1:2].square()
model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 1))
fit(model, climate[:60], harvest[:60], [Validate(climate[60:], harvest[60:], every=4)])
