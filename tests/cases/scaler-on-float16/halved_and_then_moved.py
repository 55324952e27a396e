# not on the mock: it has no GradScaler kernels
import torch
from torch import nn

device = torch.get_default_device()
model = nn.Conv2d(2, 2, 2, device="cpu")
model.half()  # expect: scaler-on-float16
model.to(device, memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(device.type, init_scale=8)
scaler.scale(model(torch.ones(1, 2, 2, 2).half()).float().mean()).backward()
scaler.step(optimizer)
