"""The encoder was meant to be held during the warm-up, and the comparison is the wrong way round."""

import torch
from torch import nn

torch.manual_seed(0)
encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()])
x, y = torch.randn(8, 4), torch.randn(8, 1)
WARM_UP = 10

for step in range(24):
    with torch.set_grad_enabled(step < WARM_UP):  # suspect: grad-mode-off
        features = encoder(x)
    loss = (head(features) - y).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
