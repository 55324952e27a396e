import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

enc, book, dec = nn.Linear(6, 3), nn.Embedding(8, 3), nn.Linear(3, 6)
opt = torch.optim.Adam(nn.ModuleList([enc, book, dec]).parameters(), lr=0.01)
for step in range(10):
    x = torch.randn(16, 6)
    z = enc(x)
    code = book(torch.cdist(z, book.weight).argmin(1))
    loss = F.mse_loss(dec(z + (code - z).detach()), x)
    loss += F.mse_loss(code, z.detach()) + 0.25 * F.mse_loss(z, code.detach())
    opt.zero_grad()
    loss.backward()
    opt.step()
