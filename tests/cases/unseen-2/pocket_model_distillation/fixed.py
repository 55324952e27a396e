import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
teacher = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, 4))
student = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 4))
opt = torch.optim.Adam(teacher.parameters(), lr=0.02)
for x in torch.randn(8, 16, 6):
    opt.zero_grad()
    F.cross_entropy(teacher(x), x[:, :4].argmax(1)).backward()
    opt.step()
teacher.eval()
opt = torch.optim.Adam(student.parameters(), lr=0.02)
for x in torch.randn(10, 16, 6):
    with torch.no_grad():
        soft = (teacher(x) / 2).softmax(1)
    logits = student(x)
    loss = 4 * F.kl_div((logits / 2).log_softmax(1), soft, reduction="batchmean")
    loss += 0.3 * F.cross_entropy(logits, x[:, :4].argmax(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
