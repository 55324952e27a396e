"""A no_grad feature extractor, a frozen table, frozen batch norm and LoRA."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(6, 12), nn.Tanh())
        self.table = nn.Embedding.from_pretrained(torch.randn(10, 12), freeze=True)
        self.base = nn.Linear(12, 12).requires_grad_(False)
        self.lora_a = nn.Parameter(0.1 * torch.randn(12, 2))
        self.lora_b = nn.Parameter(torch.zeros(2, 12))
        self.norm = nn.BatchNorm1d(12).requires_grad_(False)
        self.head = nn.Linear(12, 3)

    def forward(self, x, ids):
        with torch.no_grad():
            h = self.backbone(x)
        h = h + self.table(ids)
        return self.head(self.norm(self.base(h) + h @ self.lora_a @ self.lora_b).relu())
model = Net().train()
model.norm.eval()
opt = torch.optim.Adam([model.lora_a, model.lora_b, *model.head.parameters()], 1e-2)
for step in range(12):
    ids = torch.randint(10, (32,))
    loss = F.cross_entropy(model(torch.randn(32, 6), ids), ids % 3)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
