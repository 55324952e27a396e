import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1))
calls = []
net[2].register_full_backward_hook(lambda module, gin, gout: calls.append(gout[0].shape))
weights = {name: p.detach() for name, p in net.named_parameters()}

def example_loss(weights, x, y):
    return F.mse_loss(torch.func.functional_call(net, weights, (x,)), y)

per_example = torch.func.vmap(torch.func.grad(example_loss), in_dims=(None, 0, 0))
for x in torch.randn(8, 16, 5):
    slopes = per_example(weights, x, x[:, :1])
    size = torch.cat([g.flatten(1) for g in slopes.values()], 1).norm(dim=1).clamp(min=1.0)
    for name, g in slopes.items():
        mean = torch.einsum("b,b...->...", 1 / size, g) / len(x)
        weights[name] = weights[name] - 0.1 * (mean + 0.01 * torch.randn_like(mean))
print(size.mean().item(), len(calls))
