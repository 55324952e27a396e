"""Metrics by item/detach/numpy, validation loops, warm-up from zero and plateau decay."""
import torch
import torch.nn as nn
import torch.nn.functional as F
import numpy as np

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
opt = torch.optim.AdamW(model.parameters(), 1e-2)
warmup = torch.optim.lr_scheduler.LambdaLR(opt, lambda step: min(1.0, step / 4))
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(opt, patience=0)
train, val = torch.randn(64, 6), torch.randn(32, 6)
history, best = [], float("inf")
for epoch in range(4):
    model.train()
    running, hits = 0.0, []
    for x in torch.utils.data.DataLoader(train, batch_size=16, shuffle=True):
        logits, y = model(x), x[:, :3].argmax(1)
        loss = F.cross_entropy(logits, y)
        running += loss.item() * len(x)
        history.append(loss.detach())
        hits.append(np.mean(logits.detach().cpu().numpy().argmax(1) == y.numpy()))
        opt.zero_grad()
        loss.backward()
        opt.step()
        if epoch == 0:
            warmup.step()
    model.eval()
    with torch.inference_mode() if epoch % 2 else torch.no_grad():
        val_loss = float(F.cross_entropy(model(val), val[:, :3].argmax(1)))
    plateau.step(val_loss)
    if val_loss < best:
        best, state = val_loss, {k: v.clone() for k, v in model.state_dict().items()}
model.load_state_dict(state)
print(running / 64, np.mean(hits), torch.stack(history).mean().item(), best)
