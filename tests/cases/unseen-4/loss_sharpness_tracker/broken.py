import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def damp(module, grad_input, grad_output):
    return tuple(0.25 * g for g in grad_input)

def curvature(loss, params, direction):
    grads = torch.autograd.grad(loss, params, create_graph=True)
    along = sum((g * d).sum() for g, d in zip(grads, direction))
    product = torch.autograd.grad(along, params)
    return sum((h * d).sum() for h, d in zip(product, direction)).item()

trunk = nn.Sequential(nn.Linear(4, 10), nn.Tanh())
head = nn.Linear(10, 3)
model = nn.Sequential(trunk, head)
handle = head.register_full_backward_hook(damp)
opt = torch.optim.SGD(model.parameters(), lr=0.3)
x = torch.randn(64, 4)
y = x[:, :3].argmax(1)

for step in range(10):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    print(step, loss.item())

params = list(trunk.parameters())
direction = [torch.randn_like(p) for p in params]
sharpness = curvature(F.cross_entropy(model(x), y), params, direction)
print("sharpness", sharpness)
