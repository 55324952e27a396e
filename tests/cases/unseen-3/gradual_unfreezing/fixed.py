import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

body = nn.Sequential(nn.Conv1d(1, 3, 3), nn.BatchNorm1d(3), nn.ReLU(True), nn.Flatten()).eval()
body.requires_grad_(False)
head = nn.Linear(12, 2)
opt = torch.optim.Adam(head.parameters(), lr=0.01)
for step in range(12):
    if step == 6:
        body[0].requires_grad_(True)
        opt.add_param_group({"params": body[0].parameters(), "lr": 1e-3})
    opt.zero_grad()
    F.cross_entropy(head(body(torch.randn(8, 1, 6))), torch.randint(2, (8,))).backward()
    opt.step()
