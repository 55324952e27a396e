import torch
from torch import nn

torch.manual_seed(0)
keys, query = nn.Linear(2, 8), nn.Linear(2, 8)
opt = torch.optim.Adam([*keys.parameters(), *query.parameters()], lr=0.01)

def tour(stops):
    rows = torch.arange(len(stops))
    visited = torch.zeros(stops.shape[:2], dtype=torch.bool)
    here, log_prob, length = torch.zeros(len(stops), 2), 0, 0
    for _ in range(stops.shape[1]):
        scores = (keys(stops) * query(here)[:, None]).sum(-1)
        choice = torch.distributions.Categorical(logits=scores.masked_fill(visited, -1e9))
        pick = choice.sample()
        log_prob = log_prob + choice.log_prob(pick)
        length = length + (stops[rows, pick] - here).norm(dim=1)
        here = stops[rows, pick]
        visited = visited.scatter(1, pick[:, None], True)
    return log_prob, length

for stops in torch.rand(8, 10, 4, 2):
    log_prob, length = tour(stops)
    opt.zero_grad()
    (log_prob * (length - length.mean())).mean().backward()
    opt.step()
print(length.mean().item())
