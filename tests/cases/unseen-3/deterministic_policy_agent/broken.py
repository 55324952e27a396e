import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(3, 1), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), lr=0.01)
        self.critic_opt = torch.optim.Adam(self.critic.parameters(), lr=0.01)

    def update(self, s, a, r):
        critic_loss = F.mse_loss(self.critic(torch.cat([s, a], 1)), r)
        actor_loss = -self.critic(torch.cat([s, self.actor(s)], 1)).mean()
        self.critic_opt.zero_grad()
        critic_loss.backward()
        self.critic_opt.step()
        self.actor_opt.zero_grad()
        actor_loss.backward(inputs=list(self.actor.parameters()))
        self.actor_opt.step()

agent = Agent()
for step in range(8):
    s, a = torch.randn(12, 3), torch.randn(12, 1)
    agent.update(s, a, -(a - s[:, :1]).square())
