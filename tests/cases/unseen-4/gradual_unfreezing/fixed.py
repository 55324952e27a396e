import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 12), nn.ReLU(), nn.Linear(12, 3))
model[:4].requires_grad_(False)
opt = torch.optim.AdamW(model.parameters(), lr=0.02)
thaw_at = {4: model[2], 8: model[0]}
held_out = torch.randn(64, 6)

@torch.inference_mode()
def accuracy():
    model.eval()
    hits = model(held_out).argmax(1) == held_out[:, :3].argmax(1)
    model.train()
    return hits.float().mean().item()

for step in range(12):
    if step in thaw_at:
        thaw_at[step].requires_grad_(True)
    x = torch.randn(48, 6)
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(step, loss.item(), accuracy())
