import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Tracker:
    def __init__(self):
        self.peak = torch.tensor(0.0)

    def __call__(self, module, args, output):
        self.peak = 0.9 * self.peak + 0.1 * output.abs().amax()

net = nn.Sequential(nn.Conv1d(2, 4, 3), nn.ELU(), nn.Flatten(), nn.Linear(24, 2))
tracker = Tracker()
net[1].register_forward_hook(tracker)
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(25):
    x = torch.randn(6, 2, 8)
    opt.zero_grad()
    F.cross_entropy(net(x), (x.mean((1, 2)) > 0).long()).backward()
    opt.step()
print(tracker.peak.item())
