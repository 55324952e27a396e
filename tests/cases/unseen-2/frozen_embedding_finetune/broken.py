import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)

class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding.from_pretrained(torch.randn(20, 8))
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.GELU()) for _ in range(2))
        self.head = nn.Linear(8, 3)

    def forward(self, tokens):
        h = self.embed(tokens)
        for block in self.blocks:
            h = h + checkpoint(block, h, use_reentrant=True)
        return self.head(h)

model = Tagger()
opt = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=0.01)
for tokens in torch.randint(20, (8, 24)):
    loss = F.cross_entropy(model(tokens), tokens % 3)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
