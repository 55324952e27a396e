import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Meter:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def update(self, value, n):
        self.total = self.total + value * n
        self.count += n

encoder, decoder = nn.Linear(12, 6), nn.Linear(3, 12)
opt = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.01)
meter = Meter()
for x in torch.rand(30, 8, 12):
    mu, logvar = encoder(x).chunk(2, 1)
    z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
    kl = 0.5 * (mu.square() + logvar.exp() - 1 - logvar).mean()
    loss = F.binary_cross_entropy_with_logits(decoder(z), x) + kl
    opt.zero_grad()
    loss.backward()
    opt.step()
    meter.update(kl, len(x))
print(f"{meter.total / meter.count:.4f}")
