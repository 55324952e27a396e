# not on the mock: it has no GradScaler kernels
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
model.float()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(torch.get_default_device().type, init_scale=8)
with torch.autocast(torch.get_default_device().type, torch.float16):
    loss = model(torch.randn(8, 4)).float().square().mean()
scaler.scale(loss).backward()
scaler.step(optimizer)
scaler.update()
