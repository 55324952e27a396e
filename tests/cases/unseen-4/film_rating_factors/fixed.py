import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList([nn.Embedding(12, 6), nn.Embedding(15, 6)])
        self.scorer = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, user, film):
        pair = torch.cat([self.tables[0](user), self.tables[1](film)], -1)
        return self.scorer(pair).squeeze(-1)

def ratings(steps):
    truth = torch.randn(12, 1) + torch.randn(1, 15)
    for _ in range(steps):
        user, film = torch.randint(12, (48,)), torch.randint(15, (48,))
        yield user, film, truth[user, film]

model = Recommender()
table_opt = torch.optim.SGD(model.tables.parameters(), lr=0.5)
dense_opt = torch.optim.Adam(model.scorer.parameters(), lr=0.02)
for user, film, stars in ratings(10):
    loss = F.mse_loss(model(user, film), stars)
    dense_opt.zero_grad()
    table_opt.zero_grad()
    loss.backward()
    dense_opt.step()
    table_opt.step()
    print(loss.item())
