"""Accumulate four micro-batches; the short last group is flushed and scaled correctly."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
x = torch.randn(76, 6)
y = x.sum(1, keepdim=True)
batches = list(zip(x.split(8), y.split(8)))
for epoch in range(4):
    for start in range(0, len(batches), 4):
        group = batches[start:start + 4]
        count = sum(len(xb) for xb, _ in group)
        for xb, yb in group:
            loss = F.mse_loss(model(xb), yb, reduction="sum") / count
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        opt.step()
        opt.zero_grad(set_to_none=False)
print(loss.item())
