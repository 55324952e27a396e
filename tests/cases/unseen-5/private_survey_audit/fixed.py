import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, vmap

torch.manual_seed(0)


class Telemetry:
    def __init__(self, layers):
        self.peaks = []
        self.handles = [layer.register_full_backward_hook(self.record) for layer in layers]

    def record(self, layer, grad_input, grad_output):
        self.peaks.append(grad_output[0].abs().max().item())

    def close(self):
        for handle in self.handles:
            handle.remove()


def influence(model, answers, labels):
    def one(weights, row, label):
        return F.cross_entropy(functional_call(model, weights, (row,)), label)

    weights = {name: p.detach() for name, p in model.named_parameters()}
    grads = vmap(grad(one), in_dims=(None, 0, 0))(weights, answers, labels)
    return torch.cat([g.flatten(1) for g in grads.values()], 1).norm(dim=1)


answers = torch.randn(40, 6)
labels = (answers[:, 0] > 0).long()
model = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 2))
telemetry = Telemetry(model[1:])
opt = torch.optim.SGD(model.parameters(), lr=0.3)
for step in range(10):
    opt.zero_grad()
    F.cross_entropy(model(answers), labels).backward()
    opt.step()
telemetry.close()
print(influence(model, answers, labels).topk(3).indices)
print(max(telemetry.peaks))
