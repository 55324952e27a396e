import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
stages = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3))
head = nn.Linear(8, 2)
net = nn.Sequential(*stages, head)
stages.requires_grad_(False)
opt = torch.optim.Adam(head.parameters(), lr=0.01)
thaw = {4: stages[2], 8: stages[1]}
for step, x in enumerate(torch.randn(12, 16, 8)):
    if step in thaw:
        opt.add_param_group({"params": thaw[step].requires_grad_().parameters(), "lr": 0.001})
    loss = F.cross_entropy(net(x), (x[:, 0] > 0).long())
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
