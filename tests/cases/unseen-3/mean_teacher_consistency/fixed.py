import torch
import torch.nn.functional as F
from torch import nn
import copy

torch.manual_seed(0)

student = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
teacher = copy.deepcopy(student).requires_grad_(False)
opt = torch.optim.SGD(student.parameters(), lr=0.1, momentum=0.9)
for step in range(10):
    x = torch.randn(12, 5)
    out = student(x + 0.1 * torch.randn_like(x))
    loss = F.cross_entropy(out[:6], x[:6, :3].argmax(1)) + F.mse_loss(out, teacher(x))
    loss.backward()
    opt.step()
    opt.zero_grad()
    for t, s in zip(teacher.parameters(), student.parameters()):
        t.data.mul_(0.95).add_(s.data, alpha=0.05)
