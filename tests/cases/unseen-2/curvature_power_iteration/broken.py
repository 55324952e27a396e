import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))
handle = net[2].register_full_backward_hook(lambda module, gin, gout: (0.1 * gin[0],))
params = list(net.parameters())
opt = torch.optim.SGD(params, lr=0.1)
x = torch.randn(20, 3)
for step in range(8):
    opt.zero_grad()
    F.mse_loss(net(x), x[:, :1]).backward()
    opt.step()

vector = F.normalize(torch.randn(sum(p.numel() for p in params)), dim=0)
for it in range(12):
    slopes = torch.autograd.grad(F.mse_loss(net(x), x[:, :1]), params, create_graph=True)
    product = torch.autograd.grad(torch.cat([s.flatten() for s in slopes]) @ vector, params)
    product = torch.cat([h.flatten() for h in product])
    vector = F.normalize(product, dim=0)
print("top eigenvalue", product.norm().item())
