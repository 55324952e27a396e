import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
clinic = nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 4))
rebuild, server = nn.Linear(4, 6), nn.Linear(4, 2)
clinic_opt = torch.optim.SGD([*clinic.parameters(), *rebuild.parameters()], lr=0.1)
server_opt = torch.optim.SGD(server.parameters(), lr=0.1)

def remote_round(payload, labels):
    payload.requires_grad_()
    server_opt.zero_grad()
    F.cross_entropy(server(payload), labels).backward()
    server_opt.step()
    return payload.grad

for records in torch.randn(8, 16, 6):
    clinic_opt.zero_grad()
    code = clinic(records)
    local = F.mse_loss(rebuild(code), records)
    local.backward(retain_graph=True)
    code.backward(remote_round(code.detach(), (records[:, 0] > 0).long()))
    clinic_opt.step()
print(local.item())
