"""Mean teacher with a consistency weight that ramps up from zero."""
import torch
import torch.nn as nn
import torch.nn.functional as F
import copy

torch.manual_seed(0)
student = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Dropout(0.1), nn.Linear(24, 3))
teacher = copy.deepcopy(student)
for p in teacher.parameters():
    p.detach_()
opt = torch.optim.SGD(student.parameters(), 0.05, momentum=0.9, nesterov=True)
for step in range(12):
    x, unlabeled = torch.randn(16, 6), torch.randn(32, 6)
    soft = teacher(unlabeled + 0.1 * torch.randn_like(unlabeled)).softmax(1)
    consistency = F.mse_loss(student(unlabeled).softmax(1), soft)
    loss = F.cross_entropy(student(x), x[:, :3].argmax(1)) + min(1.0, step / 5) * consistency
    opt.zero_grad()
    loss.backward()
    opt.step()
    decay = min(1 - 1 / (step + 1), 0.99)
    for t, p in zip(teacher.parameters(), student.parameters()):
        t.data.mul_(decay).add_(p.data, alpha=1 - decay)
print(loss.item())
