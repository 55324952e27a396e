import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Energy(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Parameter(torch.randn(2, 8))

    def forward(self, x):
        return F.softplus(x[:, :, None] * self.filters).sum((1, 2))

def build_energy():
    net = Energy()
    return net

energy = build_energy()
opt = torch.optim.Adam(energy.parameters(), lr=0.01)
for clean in torch.randn(8, 16, 2):
    noise = torch.randn_like(clean)
    noisy = (clean + 0.5 * noise).requires_grad_()
    (force,) = torch.autograd.grad(energy(noisy).sum(), noisy, create_graph=True)
    loss = F.mse_loss(0.5 * force, noise)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
