import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, rhs, matrix):
        inverse = torch.linalg.inv(matrix)
        ctx.inverse = inverse
        return rhs @ inverse

    @staticmethod
    def backward(ctx, grad):
        result = grad @ ctx.inverse.T
        del ctx.inverse
        return result, None

matrix = torch.eye(3) + 0.2 * torch.ones(3, 3)
net = nn.Linear(5, 3)
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(6):
    x = torch.randn(10, 5)
    out = Solve.apply(net(x), matrix)
    opt.zero_grad()
    for task in range(3):
        F.mse_loss(out[:, task], x[:, task]).backward(retain_graph=task < 2)
    opt.step()
