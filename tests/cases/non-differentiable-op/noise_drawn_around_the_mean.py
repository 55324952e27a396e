import torch
from torch import nn

torch.manual_seed(0)
encoder, decoder = nn.Linear(8, 6), nn.Linear(3, 8)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])

for step in range(10):
    inputs = torch.randn(16, 8)
    mean, log_std = encoder(inputs).chunk(2, dim=1)
    code = torch.normal(mean, log_std.exp())  # suspect: non-differentiable-op
    divergence = (mean.square() + (2 * log_std).exp() - 2 * log_std - 1).mean() / 2
    optimizer.zero_grad()
    (nn.functional.mse_loss(decoder(code), inputs) + divergence).backward()
    optimizer.step()
