import torch
import torch.nn.functional as F
from torch import nn
import copy

torch.manual_seed(0)

q = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
target = copy.deepcopy(q)
opt = torch.optim.Adam(q.parameters(), lr=0.01)
for step in range(12):
    s, nxt, a, r = torch.randn(8, 4), torch.randn(8, 4), torch.randint(3, (8, 1)), torch.rand(8, 1)
    best = q(nxt).argmax(1, keepdim=True)
    goal = r + 0.9 * target(nxt).gather(1, best).detach()
    loss = F.huber_loss(q(s).gather(1, a), goal)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 4 == 3:
        target.load_state_dict(q.state_dict())
