import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Learner:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(3, 1), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(4, 12), nn.ReLU(), nn.Linear(12, 1))
        self.opts = {k: torch.optim.Adam(getattr(self, k).parameters(), lr=0.01) for k in ("actor", "critic")}

    def descend(self, name, loss):
        self.opts[name].zero_grad()
        loss.backward()
        self.opts[name].step()

    def update(self, state, action, reward):
        value_loss = F.mse_loss(self.critic(torch.cat([state, action], 1)), reward)
        policy_loss = -self.critic(torch.cat([state, self.actor(state)], 1)).mean()
        self.descend("actor", policy_loss)
        self.descend("critic", value_loss)
        return value_loss.item()

learner = Learner()
for state in torch.randn(8, 16, 3):
    action = 2 * torch.rand(16, 1) - 1
    print(learner.update(state, action, -(action - state[:, :1]).square()))
