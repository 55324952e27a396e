import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class ActivityProbe(nn.Module):
    def __init__(self, width, momentum=0.1):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("energy", torch.zeros(width))

    def forward(self, x):
        if self.training:
            current = x.square().mean(0)
            self.energy.mul_(1 - self.momentum).add_(current, alpha=self.momentum)
        return x

probe = ActivityProbe(32)
model = nn.Sequential(nn.Linear(10, 32), nn.ReLU(), probe, nn.Linear(32, 2))
opt = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
signals = torch.randn(320, 10)
worn = (signals[:, :3].sum(1) > 0).long()
dataset = torch.utils.data.TensorDataset(signals, worn)
loader = torch.utils.data.DataLoader(dataset, batch_size=32, shuffle=True)

for step, (x, y) in enumerate(loader):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    quiet = int((probe.energy < 0.01).sum())
    print(step, loss.item(), quiet)
