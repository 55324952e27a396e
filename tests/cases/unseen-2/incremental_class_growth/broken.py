import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Prototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(2, 6))

    def add_classes(self, count):
        self.table.data = torch.cat([self.table.data, torch.randn(count, 6)])

    def forward(self, x):
        return -(x[:, None] - self.table).square().sum(-1)

model = Prototypes()
for task in range(3):
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in torch.randn(4, 16, 6):
        opt.zero_grad()
        loss = F.cross_entropy(model(x), x[:, :len(model.table)].argmax(1))
        loss.backward()
        opt.step()
    print(task, loss.item())
    model.add_classes(2)
