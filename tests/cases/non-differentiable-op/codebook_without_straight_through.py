import torch
from torch import nn

torch.manual_seed(0)
encoder, decoder, codebook = nn.Linear(8, 3), nn.Linear(3, 8), nn.Embedding(5, 3)
parts = nn.ModuleList([encoder, decoder, codebook])
optimizer = torch.optim.Adam(parts.parameters())

for step in range(10):
    inputs = torch.randn(16, 8)
    latent = encoder(inputs)
    nearest = (latent[:, None] - codebook.weight).square().sum(2).argmin(1)  # expect: non-differentiable-op
    codes = codebook(nearest)
    loss = nn.functional.mse_loss(decoder(codes), inputs)
    loss = loss + nn.functional.mse_loss(codes, latent.detach())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
