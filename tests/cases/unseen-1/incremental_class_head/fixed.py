import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Learner:
    def __init__(self):
        self.head = nn.Linear(6, 2, bias=False)
        self.loss = None

    def add_classes(self, n):
        rows = torch.cat([self.head.weight.detach(), 0.01 * torch.randn(n, 6)])
        self.head.weight = nn.Parameter(rows)

    def fit(self, classes):
        opt = torch.optim.SGD(self.head.parameters(), lr=0.1)
        for x in torch.randn(4, 16, 6):
            opt.zero_grad()
            self.loss = F.cross_entropy(self.head(x), x[:, :classes].argmax(1))
            self.loss.backward()
            opt.step()

learner = Learner()
learner.fit(2)
learner.add_classes(2)
learner.fit(4)
print(learner.loss.item())
