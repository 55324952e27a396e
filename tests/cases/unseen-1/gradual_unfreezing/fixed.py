"""Train the head first, then thaw blocks and add them to the optimizer."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
blocks = [nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3)]
model = nn.Sequential(*blocks, nn.Linear(8, 2))
for block in blocks:
    for p in block.parameters():
        p.requires_grad = False
opt = torch.optim.AdamW(filter(lambda p: p.requires_grad, model.parameters()), 1e-2)
for step in range(15):
    if step in (5, 10):
        block = blocks[-(step // 5)].requires_grad_(True)
        opt.add_param_group({"params": block.parameters(), "lr": 1e-3})
    x = torch.randn(32, 8)
    loss = F.cross_entropy(model(x), (x[:, 0] > 0).long())
    loss.backward()
    opt.step()
    model.zero_grad()
print(loss.item())
