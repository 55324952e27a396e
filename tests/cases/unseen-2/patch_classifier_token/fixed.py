import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class PatchNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embed = nn.Linear(4, width)
        self.summary = nn.Parameter(torch.zeros(1, width).unsqueeze(0))
        self.mixer = nn.TransformerEncoderLayer(width, 2, 16, dropout=0.0, batch_first=True)
        self.head = nn.Linear(width, 3)

    def forward(self, patches):
        tokens = torch.cat([self.summary.expand(len(patches), -1, -1), self.embed(patches)], 1)
        return self.head(self.mixer(tokens)[:, 0])

model = PatchNet(8)
opt = torch.optim.AdamW(model.parameters(), lr=0.01)
for patches in torch.randn(8, 12, 5, 4):
    loss = F.cross_entropy(model(patches), patches.mean(1)[:, :3].argmax(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
