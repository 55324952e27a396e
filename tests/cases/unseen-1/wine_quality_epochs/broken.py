import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def train_epoch(model, opt, batches):
    total = 0.0
    for x in batches:
        loss = F.mse_loss(model(x), x.mean(1, keepdim=True))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        opt.zero_grad()
        opt.step()
        total += loss.item()
    return total / len(batches)

model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.randn(6, 16, 6)
before, _, after = [train_epoch(model, opt, data) for _ in range(3)]
print(before, after)
