import torch
from torch import nn

torch.manual_seed(0)
scorer = nn.Linear(2, 1)
opt = torch.optim.Adam(scorer.parameters(), lr=0.01)

def rollout(cities):
    visited = torch.zeros(len(cities), dtype=torch.bool)
    order, logps = [], []
    for _ in cities:
        logits = scorer(cities).squeeze(1).masked_fill(visited, -1e9)
        choice = torch.distributions.Categorical(logits=logits)
        city = choice.sample()
        logps.append(choice.log_prob(city))
        order.append(int(city))
        visited = visited.clone()
        visited[city] = True
    return cities[order].diff(dim=0).norm(dim=1).sum(), torch.stack(logps).sum()

for cities in torch.rand(4, 5, 2):
    length, logp = rollout(cities)
    opt.zero_grad()
    (length * logp).backward()
    opt.step()
print(length.item())
