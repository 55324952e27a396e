import torch
import torch.utils.checkpoint
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.GELU()) for _ in range(2))
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        for block in self.blocks:
            x = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=True)
        return self.head(x)

model = Encoder()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for x in torch.randn(5, 12, 8):
    opt.zero_grad()
    loss = F.cross_entropy(model(x), (x[:, 0] > 0).long())
    loss.backward()
    opt.step()
print(loss.item())
