"""REINFORCE: log-probs kept through an episode, baseline read with item()."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
body = nn.Sequential(nn.Linear(2, 16), nn.Tanh())
policy, value = nn.Linear(16, 2), nn.Linear(16, 1)
opt = torch.optim.Adam(nn.ModuleList([body, policy, value]).parameters(), 1e-2)
saved = []
for episode in range(10):
    pos = torch.randn(()).item()
    for t in range(8):
        h = body(torch.tensor([pos, t / 8]))
        dist = torch.distributions.Categorical(logits=policy(h))
        action = dist.sample()
        pos += 0.2 * (2 * action.item() - 1)
        saved.append((dist.log_prob(action), value(h).squeeze(), -abs(pos)))
    ret, loss = 0.0, 0.0
    for logp, v, reward in reversed(saved):
        ret = reward + 0.9 * ret
        loss = loss - logp * (ret - v.item()) + F.smooth_l1_loss(v, torch.tensor(ret))
    opt.zero_grad()
    loss.backward()
    opt.step()
    saved.clear()
print(loss.item())
