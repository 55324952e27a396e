import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.scale = width ** -0.5

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        q *= self.scale
        return self.out((q @ k.mT).softmax(-1) @ v)

layer = Attention(8)
opt = torch.optim.Adam(layer.parameters(), lr=0.01)
for x in torch.randn(8, 4, 5, 8):
    loss = F.mse_loss(layer(x), x.roll(1, 1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
