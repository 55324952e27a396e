import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def grad_norm(loss, params):
    grads = torch.autograd.grad(loss, params, retain_graph=True)
    return torch.cat([g.flatten() for g in grads]).norm().item()

def main():
    net = nn.Sequential(nn.Linear(5, 10), nn.SiLU(), nn.Linear(10, 2))
    opt = torch.optim.SGD(net.parameters(), lr=0.05)
    for step, x in enumerate(torch.randn(6, 16, 5), 1):
        out = net(x)
        speed, heading = F.mse_loss(out[:, 0], x[:, 0]), F.l1_loss(out[:, 1], x[:, 1])
        if step % 3 == 0:
            print(step, grad_norm(speed, list(net[0].parameters())))
        opt.zero_grad()
        (speed + heading).backward()
        opt.step()

main()
