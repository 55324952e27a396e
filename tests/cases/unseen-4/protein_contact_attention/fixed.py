import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class SelfAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width, width)
        self.scale = width ** -0.5

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        q = q * self.scale
        weights = (q @ k.transpose(-1, -2)).softmax(-1)
        return x + self.proj(weights @ v)

def chains(n):
    residues = torch.randint(20, (n, 12))
    return residues, (residues % 3 == 0).long()

model = nn.Sequential(
    nn.Embedding(20, 16),
    SelfAttention(16),
    nn.LayerNorm(16),
    nn.Linear(16, 2),
)
opt = torch.optim.AdamW(model.parameters(), lr=0.01)
for step in range(10):
    residues, buried = chains(8)
    loss = F.cross_entropy(model(residues).flatten(0, 1), buried.flatten())
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(step, loss.item())
