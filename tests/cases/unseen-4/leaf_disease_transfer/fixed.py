import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Learner:
    def __init__(self, model):
        self.model = model
        self.opt = torch.optim.Adam(model.parameters(), lr=0.02)

    def set_classes(self, count):
        self.model[-1] = nn.Linear(self.model[-1].in_features, count)
        self.opt = torch.optim.Adam(self.model.parameters(), lr=0.02)

    def fit(self, x, y, steps):
        for step in range(steps):
            self.model.zero_grad()
            loss = F.cross_entropy(self.model(x), y)
            loss.backward()
            self.opt.step()
            print(step, loss.item())

model = nn.Sequential(
    nn.Conv2d(3, 6, 3),
    nn.BatchNorm2d(6),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(6, 5),
)
learner = Learner(model)
species = torch.randint(5, (20,))
learner.fit(torch.randn(20, 3, 8, 8) + species.view(-1, 1, 1, 1), species, 4)
learner.set_classes(2)
blight = torch.randint(2, (20,))
learner.fit(torch.randn(20, 3, 8, 8) + blight.view(-1, 1, 1, 1), blight, 8)
