import copy

import torch
from torch import nn

torch.manual_seed(0)

def make():
    return nn.Sequential(nn.Linear(4, 10), nn.Tanh(), nn.Linear(10, 1))

def soft_cap(module, inputs, output):
    return 5 * torch.tanh(output / 5)

members = [make() for _ in range(4)]
params, buffers = torch.func.stack_module_state(members)
template = copy.deepcopy(members[0]).to("meta")
template[2].register_forward_hook(soft_cap)

def run(p, b, x):
    return torch.func.functional_call(template, (p, b), (x,))

ensemble = torch.func.vmap(run, in_dims=(0, 0, None))
opt = torch.optim.Adam(params.values(), lr=0.03)
for step in range(10):
    x = torch.randn(32, 4)
    predictions = ensemble(params, buffers, x)
    loss = (predictions - x.sum(1, keepdim=True)).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item(), predictions.detach().std(0).mean().item())
