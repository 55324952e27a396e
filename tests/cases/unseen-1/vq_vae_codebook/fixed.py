"""VQ-VAE with argmin lookup, commitment loss and straight-through."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
decoder = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 8))
codebook = nn.Embedding(16, 4)
codebook.weight.data.uniform_(-0.3, 0.3)
opt = torch.optim.Adam(nn.ModuleList([encoder, decoder, codebook]).parameters(), 3e-3)
for step in range(12):
    x = torch.randn(32, 8)
    z = encoder(x)
    codes = torch.cdist(z, codebook.weight).argmin(1)
    zq = codebook(codes)
    vq_loss = F.mse_loss(zq, z.detach()) + 0.25 * F.mse_loss(z, zq.detach())
    loss = F.mse_loss(decoder(z + (zq - z).detach()), x) + vq_loss
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item(), codes.unique().numel())
