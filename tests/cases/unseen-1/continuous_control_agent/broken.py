import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(3, 1), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(4, 12), nn.ReLU(), nn.Linear(12, 1))
        self.actor_opt = torch.optim.Adam(self.actor.parameters())
        self.critic_opt = torch.optim.Adam(self.critic.parameters())

    def learn(self, s, a, r):
        critic_loss = F.mse_loss(self.critic(torch.cat([s, a], 1)), r)
        actor_loss = -self.critic(torch.cat([s, self.actor(s)], 1)).mean()
        self.critic_opt.zero_grad()
        critic_loss.backward()
        self.critic_opt.step()
        self.actor_opt.zero_grad()
        actor_loss.backward()
        self.actor_opt.step()
        return critic_loss.item()

agent = Agent()
for _ in range(4):
    print(agent.learn(torch.randn(16, 3), torch.rand(16, 1), torch.randn(16, 1)))
