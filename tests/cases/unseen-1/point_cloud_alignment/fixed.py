import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Rigid(nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = nn.Parameter(torch.tensor(0.1))
        self.shift = nn.Parameter(torch.zeros(2))

    def forward(self, points):
        c, s = self.angle.cos(), self.angle.sin()
        rotation = torch.stack([c, -s, s, c]).view(2, 2)
        return points @ rotation.T + self.shift

model = Rigid()
source = torch.randn(30, 2)
target = source @ torch.tensor([[0.8, 0.6], [-0.6, 0.8]]) + 1
opt = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(15):
    opt.zero_grad()
    loss = F.mse_loss(model(source), target)
    loss.backward()
    opt.step()
print(loss.item())
