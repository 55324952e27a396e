import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.scale = width ** -0.5

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, -1)).unbind(-2)
        q = q * self.scale
        return (q @ k.mT).softmax(-1) @ v

net = nn.Sequential(nn.Embedding(11, 8), Attention(8), nn.Linear(8, 11))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(6):
    tokens = torch.randint(11, (4, 5))
    loss = F.cross_entropy(net(tokens).mT, tokens.flip(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
