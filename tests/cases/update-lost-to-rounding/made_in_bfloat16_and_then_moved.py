import torch
from torch import nn

torch.manual_seed(0)
norm = nn.LayerNorm(8, dtype=torch.bfloat16)  # expect: update-lost-to-rounding
norm.to(torch.get_default_device())
optimizer = torch.optim.Adam(norm.parameters(), lr=1e-4)
for x in torch.randn(12, 4, 8).bfloat16():
    optimizer.zero_grad()
    (norm(x) - 2 * x).square().mean().backward()
    optimizer.step()
