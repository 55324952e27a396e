"""Double DQN with a detached target and periodic hard sync."""
import torch
import torch.nn as nn
import torch.nn.functional as F
import copy

torch.manual_seed(0)
q = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3))
target = copy.deepcopy(q).eval()
opt = torch.optim.Adam(q.parameters(), 1e-3)
for step in range(16):
    s, a = torch.randn(32, 4), torch.randint(3, (32, 1))
    s2 = s + 0.1 * (a - 1)
    reward, done = -s2.square().mean(1), torch.rand(32) < 0.1
    best = q(s2).argmax(1, keepdim=True)
    next_value = torch.zeros(32)
    next_value[~done] = target(s2).gather(1, best).squeeze(1)[~done].detach()
    loss = F.smooth_l1_loss(q(s).gather(1, a).squeeze(1), reward + 0.99 * next_value)
    opt.zero_grad()
    loss.backward()
    for p in q.parameters():
        p.grad.data.clamp_(-1, 1)
    opt.step()
    if step % 5 == 4:
        target.load_state_dict(q.state_dict())
print(loss.item())
