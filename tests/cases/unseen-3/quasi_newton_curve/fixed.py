import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

t = torch.linspace(-1, 3, 20)
y = 2 * t.clamp(min=0) ** 0.7 + 0.05 * torch.randn(20)
theta = torch.tensor([1.0, 1.0], requires_grad=True)
opt = torch.optim.LBFGS([theta], lr=0.3, max_iter=2)

def closure():
    opt.zero_grad()
    safe = torch.where(t > 0, t, 1.0)
    loss = F.mse_loss(torch.where(t > 0, theta[0] * safe ** theta[1], 0.0), y)
    loss.backward()
    return loss

for step in range(8):
    print(opt.step(closure).item())
