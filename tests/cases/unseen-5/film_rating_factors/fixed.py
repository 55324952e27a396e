import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Embedding(200, 8, sparse=True)
        self.films = nn.Embedding(50, 8, sparse=True)
        self.head = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, user, film):
        return self.head(torch.cat([self.users(user), self.films(film)], 1)).squeeze(1)


class Updater:
    def __init__(self, model):
        self.dense = torch.optim.Adam(model.head.parameters(), lr=0.02)
        self.tables = torch.optim.SGD([model.users.weight, model.films.weight], lr=0.3)

    def __call__(self, loss):
        self.dense.zero_grad()
        self.tables.zero_grad()
        loss.backward()
        self.dense.step()
        self.tables.step()


model = Recommender()
update = Updater(model)
for step in range(10):
    user, film = torch.randint(200, (16,)), torch.randint(50, (16,))
    stars = 1.0 + (user + film) % 5
    loss = F.mse_loss(model(user, film), stars)
    update(loss)
    print(step, loss.item())
