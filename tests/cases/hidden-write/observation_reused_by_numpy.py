import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
# only on the CPU: no other device shares memory with NumPy
policy = nn.Linear(3, 1, device="cpu")
optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
for _ in range(4):
    position, scores = np.ones(3, dtype=np.float32), []
    for _ in range(3):
        scores.append(policy(torch.from_numpy(position)))
        position *= 0.5  # expect: hidden-write
    optimizer.zero_grad()
    torch.cat(scores).square().sum().backward()
    optimizer.step()
