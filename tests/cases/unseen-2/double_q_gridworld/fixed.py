import copy
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
online = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
target = copy.deepcopy(online)
opt = torch.optim.Adam(online.parameters(), lr=0.01)
for step in range(12):
    state, action = torch.randn(16, 4), torch.randint(3, (16, 1))
    after, reward = state + 0.1 * (action - 1), -state[:, :1].abs()
    best = online(after).argmax(1, keepdim=True)
    goal = reward + 0.9 * target(after).gather(1, best).detach()
    loss = F.smooth_l1_loss(online(state).gather(1, action), goal)
    opt.zero_grad()
    loss.backward()
    for p in online.parameters():
        p.grad.data.clamp_(-1, 1)
    opt.step()
    if step % 4 == 3:
        target.load_state_dict(online.state_dict())
print(loss.item())
