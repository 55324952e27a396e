import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Attention(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.qkv = nn.Linear(dim, 3 * dim)
        self.scale = dim ** -0.5

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        q *= self.scale
        return (q @ k.transpose(1, 2)).softmax(-1) @ v

model = Attention(8)
opt = torch.optim.Adam(model.parameters())
for x in torch.randn(4, 2, 5, 8):
    opt.zero_grad()
    loss = F.mse_loss(model(x), x.flip(1))
    loss.backward()
    opt.step()
print(loss.item())
