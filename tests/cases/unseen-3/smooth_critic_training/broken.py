import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 8), nn.Linear(8, 1, bias=False)

    def forward(self, x):
        return self.last(F.softplus(self.first(x)))

def build():
    net = Critic()
    net.compile(backend="aot_eager")
    return net

critic = build()
opt = torch.optim.Adam(critic.parameters(), lr=0.01)
for step in range(5):
    x = torch.randn(10, 3, requires_grad=True)
    score = critic(x)
    (slope,) = torch.autograd.grad(score.sum(), x, create_graph=True)
    loss = F.softplus(-score).mean() + slope.square().sum(1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
