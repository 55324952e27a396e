import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Quantiser(nn.Module):
    def __init__(self, size, width):
        super().__init__()
        self.register_buffer("book", 0.5 * torch.randn(size, width))

    def forward(self, z):
        nearest = torch.cdist(z, self.book).argmin(1)
        code = self.book[nearest]
        if self.training:
            with torch.no_grad():
                member = F.one_hot(nearest, len(self.book)).float()
                count = member.sum(0)[:, None]
                centre = torch.where(count > 0, member.T @ z / count, self.book)
                self.book.lerp_(centre, 0.2)
        return z + (code - z).detach(), F.mse_loss(z, code)

encoder, quantiser, decoder = nn.Linear(6, 3), Quantiser(16, 3), nn.Linear(3, 6)
opt = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.03)
basis = torch.randn(2, 6)
for step in range(10):
    x = torch.randn(40, 2) @ basis
    code, commitment = quantiser(encoder(x))
    loss = F.mse_loss(decoder(code), x) + 0.25 * commitment
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
