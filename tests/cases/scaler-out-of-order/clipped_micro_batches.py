# not on the mock: it has no GradScaler kernels
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(torch.get_default_device().type)
for batch in torch.randn(2, 8, 4):
    scaler.scale(model(batch).square().mean()).backward()
    scaler.unscale_(optimizer)  # expect: scaler-out-of-order
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
scaler.step(optimizer)
scaler.update()
