import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def assert_finite(module, grad_input, grad_output):
    if not all(g.isfinite().all() for g in grad_output if g is not None):
        raise FloatingPointError(type(module).__name__)

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
for layer in model[1:]:
    layer.register_full_backward_hook(assert_finite)
params = list(model.parameters())
opt = torch.optim.SGD(params, lr=0.3)
x = torch.randn(48, 4)
y = x[:, :3].argmax(1)
for step in range(10):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    print(step, loss.item())

grads = torch.autograd.grad(F.cross_entropy(model(x), y), params, create_graph=True)
flat = torch.cat([g.flatten() for g in grads])
vector = torch.randn_like(flat)
for _ in range(8):
    vector = F.normalize(vector, dim=0)
    parts = torch.autograd.grad(flat, params, vector, retain_graph=True)
    vector = torch.cat([p.flatten() for p in parts])
print("top eigenvalue", vector.norm().item())
