import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
calls = []

def watch(model):
    for layer in model:
        if isinstance(layer, nn.Linear):
            layer.register_full_backward_hook(lambda m, gi, go: calls.append(m))

def example_loss(params, x, y):
    return (torch.func.functional_call(net, params, (x,)) - y).square().sum()

watch(net)
params = {name: p.detach() for name, p in net.named_parameters()}
grads = torch.func.vmap(torch.func.grad(example_loss), (None, 0, 0))(params, torch.randn(8, 4), torch.randn(8, 1))
print({name: g.flatten(1).norm(dim=1).max().item() for name, g in grads.items()})
