import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Trainer:
    def __init__(self, net):
        self.net = net
        self.opt = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)

    def set_classes(self, count):
        self.net[-1] = nn.Linear(self.net[-1].in_features, count)

    def fit(self, batches):
        for x in batches:
            self.opt.zero_grad()
            loss = F.cross_entropy(self.net(x), x[:, :3].argmax(1))
            loss.backward()
            self.opt.step()
        return loss.item()

trainer = Trainer(nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 10)))
trainer.set_classes(3)
print(trainer.fit(torch.randn(10, 16, 6)))
