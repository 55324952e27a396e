import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

torso = nn.Sequential(nn.Linear(4, 12), nn.Tanh())
policy, value = nn.Linear(12, 3), nn.Linear(12, 1)
opt = torch.optim.Adam(nn.ModuleList([torso, policy, value]).parameters(), lr=0.01)

def learn(states):
    hidden = torso(states)
    choice = torch.distributions.Categorical(logits=policy(hidden))
    actions = choice.sample()
    reward = (actions == states[:, :3].argmax(1)).float()
    estimate = value(hidden).squeeze(1)
    opt.zero_grad()
    F.smooth_l1_loss(estimate, reward).backward(retain_graph=True)
    gain = choice.log_prob(actions) * (reward - estimate.detach())
    (-gain.mean()).backward()
    opt.step()
    return reward.mean().item()

for episode in range(8):
    print(learn(torch.randn(16, 4)))
