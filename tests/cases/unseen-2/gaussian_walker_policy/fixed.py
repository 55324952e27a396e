import torch
from torch import nn

torch.manual_seed(0)

class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(5, 2)
        self.log_std = nn.Parameter(torch.zeros(2))

    def forward(self, state):
        return torch.distributions.Normal(self.mean(state), self.log_std.exp())

policy = Policy()
opt = torch.optim.Adam(policy.parameters(), lr=0.02)
for state in torch.randn(8, 32, 5):
    belief = policy(state)
    action = belief.sample()
    reward = -(action - state[:, :2]).square().sum(1)
    loss = -(belief.log_prob(action).sum(1) * (reward - reward.mean())).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
print(reward.mean().item())
