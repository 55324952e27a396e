import torch
from torch import nn

torch.manual_seed(0)
actor, critic = nn.Linear(4, 2), nn.Linear(4, 1)
actor_optimizer = torch.optim.Adam(actor.parameters(), lr=0.01)
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=0.01)

for episode in range(3):
    terms, entropy = [], 0
    for time in range(12):
        state = torch.randn(4)
        policy = torch.distributions.Categorical(logits=actor(state))
        action = policy.sample()
        error = state[0] * action - critic(state).squeeze()
        critic_optimizer.zero_grad()
        error.square().backward()
        critic_optimizer.step()
        terms.append(-policy.log_prob(action) * error.detach())
        entropy = entropy + policy.entropy()
    actor_optimizer.zero_grad()
    (torch.stack(terms).sum() - 0.01 * entropy).backward()
    actor_optimizer.step()
