import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Rig(nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = nn.Parameter(torch.zeros(()))
        self.shift = nn.Parameter(torch.zeros(2))

    def rotation(self):
        c, s = self.angle.cos(), self.angle.sin()
        return torch.tensor([[c, -s], [s, c]])

    def forward(self, points):
        return points @ self.rotation().T + self.shift

rig = Rig()
source = torch.randn(30, 2)
seen = source @ torch.tensor([[0.8, 0.6], [-0.6, 0.8]]) + 0.5
opt = torch.optim.SGD(rig.parameters(), lr=0.3)
for it in range(12):
    loss = F.mse_loss(rig(source), seen)
    loss.backward()
    opt.step()
    opt.zero_grad()
print(loss.item())
