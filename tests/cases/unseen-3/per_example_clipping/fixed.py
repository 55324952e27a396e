import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(5, 6), nn.ReLU(), nn.Linear(6, 2))
x, y = torch.randn(8, 5), torch.randint(2, (8,))
flow = []
handle = net[2].register_full_backward_hook(lambda m, gi, go: flow.append(go[0].shape))
F.cross_entropy(net(x), y).backward()
handle.remove()

def one_loss(weights, row, label):
    return F.cross_entropy(torch.func.functional_call(net, weights, row[None]), label[None])

weights = {k: p.detach() for k, p in net.named_parameters()}
for step in range(4):
    grads = torch.func.vmap(torch.func.grad(one_loss), (None, 0, 0))(weights, x, y)
    weights = {k: w - 0.1 * grads[k].clamp(-1, 1).mean(0) for k, w in weights.items()}
print(flow)
