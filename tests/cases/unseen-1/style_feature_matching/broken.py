import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Conv1d(1, 1, 3, padding=1)
extractor = nn.Sequential(nn.Conv1d(1, 4, 3), nn.Tanh(), nn.Conv1d(4, 4, 3)).requires_grad_(False)
opt = torch.optim.Adam(net.parameters(), lr=0.01)

def features(signal):
    maps = []
    for layer in extractor:
        signal = layer(signal)
        maps.append(signal.detach())
    return maps

for clean in torch.randn(8, 6, 1, 20):
    out = net(clean + 0.1 * torch.randn_like(clean))
    term = sum(F.l1_loss(a, b) for a, b in zip(features(out), features(clean)))
    loss = F.mse_loss(out, clean) + term
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
