import torch
from torch import nn

torch.manual_seed(0)

def derivative(y, x):
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    return slope

class CoolingProblem:
    def __init__(self, rate):
        self.rate = rate
        self.net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))

    def residual(self, n):
        t = torch.rand(n, 1).requires_grad_()
        temperature = self.net(t)
        return derivative(temperature, t) + self.rate * temperature

    def loss(self):
        start = (self.net(torch.zeros(1, 1)) - 1).square().mean()
        return start + self.residual(48).square().mean()

problem = CoolingProblem(rate=0.8)
opt = torch.optim.Adam(problem.net.parameters(), lr=0.02)
for step in range(12):
    opt.zero_grad()
    loss = problem.loss()
    loss.backward()
    opt.step()
    print(step, loss.item())
