import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

body, a, b = nn.Linear(4, 6), nn.Linear(6, 1), nn.Linear(6, 1)
opt = torch.optim.SGD(nn.ModuleList([body, a, b]).parameters(), lr=0.05)
seen = []
a.register_full_backward_hook(lambda m, gi, go: seen.append(go[0].norm().item()))
for step in range(10):
    x = torch.randn(12, 4)
    h = body(x).tanh()
    h.retain_grad()
    la, lb = F.mse_loss(a(h), x[:, :1]), F.mse_loss(b(h), x[:, 1:2])
    ga, gb = (torch.autograd.grad(l, body.weight, retain_graph=True)[0] for l in (la, lb))
    opt.zero_grad()
    h.grad = None
    (la + lb).backward()
    print(F.cosine_similarity(ga.flatten(), gb.flatten(), 0).item(), h.grad.norm(), body.weight.grad.data.norm())
    opt.step()
