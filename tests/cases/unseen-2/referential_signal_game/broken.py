import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
speaker = nn.Linear(6, 10)
listener = nn.Sequential(nn.Linear(10, 12), nn.Tanh(), nn.Linear(12, 6))
opt = torch.optim.Adam([{"params": speaker.parameters()}, {"params": listener.parameters()}], lr=0.02)

def utter(scene):
    logits = speaker(scene)
    return F.one_hot(logits.argmax(-1), 10).float()

for game in range(10):
    target = torch.randint(6, (32,))
    loss = F.cross_entropy(listener(utter(torch.eye(6)[target])), target)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
