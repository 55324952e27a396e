import torch
from torch import nn

torch.manual_seed(0)
actor, critic = nn.Linear(4, 2), nn.Linear(4, 1)
optimizer = torch.optim.Adam(actor.parameters())  # suspect: not-in-optimizer

for step in range(12):
    states = torch.randn(16, 4)
    policy = torch.distributions.Categorical(logits=actor(states))
    actions = policy.sample()
    advantage = states[:, 0] * actions - critic(states).squeeze(1)
    optimizer.zero_grad()
    advantage.square().mean().backward()
    (-policy.log_prob(actions) * advantage.detach()).mean().backward()
    optimizer.step()
