import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
encoder, decoder, book = nn.Linear(8, 3), nn.Linear(3, 8), nn.Embedding(10, 3)
opt = torch.optim.Adam(nn.ModuleList([encoder, decoder, book]).parameters(), lr=0.02)
for x in torch.randn(10, 24, 8):
    z = encoder(x)
    nearest = book(torch.cdist(z, book.weight).argmin(1))
    passed = z + (nearest - z).detach()
    loss = F.mse_loss(decoder(passed), x) + F.mse_loss(nearest, z.detach()) + 0.25 * F.mse_loss(z, nearest.detach())
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
