import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
        self.opts = {
            "critic": torch.optim.Adam(self.critic.parameters(), lr=0.02),
            "actor": torch.optim.Adam(self.actor.parameters(), lr=0.005),
        }

    def losses(self, state, action, reward):
        value = self.critic(torch.cat([state, action], -1))
        yield "critic", F.mse_loss(value, reward)
        proposal = torch.cat([state, self.actor(state)], -1)
        yield "actor", -self.critic(proposal).mean()

    def update(self, *batch):
        log = {}
        for name, loss in self.losses(*batch):
            self.opts[name].zero_grad()
            loss.backward()
            self.opts[name].step()
            log[name] = loss.item()
        return log

agent = Agent()
for step in range(6):
    state, action = torch.randn(32, 4), 2 * torch.rand(32, 2) - 1
    reward = -(action - 0.3 * state[:, :2]).square().sum(-1, keepdim=True)
    print(step, agent.update(state, action, reward))
