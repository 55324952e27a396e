import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Trainer:
    def __init__(self, model, smoothness):
        self.model = model
        self.forward = torch.compile(model, backend="aot_eager")
        self.smoothness = smoothness
        self.opt = torch.optim.SGD(model.parameters(), lr=0.2)

    def objective(self, x, y):
        x = x.clone().requires_grad_()
        fit = F.cross_entropy(self.forward(x), y)
        (slope,) = torch.autograd.grad(fit, x, create_graph=True)
        return fit + self.smoothness * slope.square().sum()

    def step(self, x, y):
        self.opt.zero_grad()
        loss = self.objective(x, y)
        loss.backward()
        self.opt.step()
        return loss.item()

model = nn.Sequential(
    nn.Linear(4, 12),
    nn.Tanh(),
    nn.Linear(12, 2),
)
trainer = Trainer(model, smoothness=2.0)
for step in range(10):
    x = torch.randn(32, 4)
    print(step, trainer.step(x, (x[:, 0] > x[:, 1]).long()))
