import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Smoother(nn.Module):
    def __init__(self, centres):
        super().__init__()
        self.centres = centres
        self.height = nn.Parameter(torch.ones(len(centres)))
        self.raw_width = nn.Parameter(torch.zeros(len(centres)))
        self.register_buffer("width", F.softplus(self.raw_width))

    def forward(self, t):
        z = (t[:, None] - self.centres) / self.width
        return torch.exp(-z * z) @ self.height

model = Smoother(torch.linspace(-2, 2, 5))
opt = torch.optim.Adam(model.parameters(), lr=0.05)
for t in torch.randn(8, 20):
    opt.zero_grad()
    loss = F.mse_loss(model(t), t.sin())
    loss.backward()
    opt.step()
print(loss.item())
