import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Prototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(2, 5))

    def add(self, centre):
        self.centres.data = torch.cat([self.centres.data, centre[None]])

    def forward(self, x):
        return x @ self.centres.t()

net = Prototypes()
for classes in (2, 3, 4):
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    for step in range(4):
        y = torch.randint(classes, (12,))
        opt.zero_grad()
        loss = F.cross_entropy(net(F.one_hot(y, 5) + 0.1 * torch.randn(12, 5)), y)
        loss.backward()
        opt.step()
    net.add(torch.randn(5))
print(loss.item())
