import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Conv1d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
signals, stages = torch.randn(5, 8, 2, 10), torch.randint(3, (5, 8))

def accuracy():
    net.eval()
    torch.set_grad_enabled(False)
    return (net(signals[4]).argmax(1) == stages[4]).float().mean().item()

for epoch in range(3):
    net.train()
    for x, y in zip(signals[:4], stages[:4]):
        opt.zero_grad()
        F.cross_entropy(net(x), y).backward()
        opt.step()
    print(epoch, accuracy())
