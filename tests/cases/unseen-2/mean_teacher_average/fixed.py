import copy
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
student = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 3))
teacher = copy.deepcopy(student)
for p in teacher.parameters():
    p.detach_()
opt = torch.optim.SGD(student.parameters(), lr=0.1, momentum=0.9)
for step, (x, extra) in enumerate(torch.randn(10, 2, 16, 6)):
    agreement = F.mse_loss(student(extra + 0.1 * torch.randn_like(extra)), teacher(extra))
    loss = F.cross_entropy(student(x), x[:, :3].argmax(1)) + min(1.0, step / 5) * agreement
    opt.zero_grad()
    loss.backward()
    opt.step()
    for slow, fast in zip(teacher.parameters(), student.parameters()):
        slow.data.mul_(0.9).add_(fast.data, alpha=0.1)
print(loss.item())
