import torch
from torch import nn

torch.manual_seed(0)
body, actor, critic = nn.Sequential(nn.Linear(2, 12), nn.Tanh()), nn.Linear(12, 2), nn.Linear(12, 1)
opt = torch.optim.Adam(nn.ModuleList([body, actor, critic]).parameters(), lr=0.01)
memory = []
for episode in range(8):
    place = 0.0
    for t in range(5):
        h = body(torch.tensor([place, t / 5]))
        choice = torch.distributions.Categorical(logits=actor(h))
        move = choice.sample()
        place += 0.2 * (2 * move.item() - 1)
        memory.append((choice.log_prob(move), critic(h)[0], place))
    loss, future = 0.0, 0.0
    for log_prob, value, reward in reversed(memory):
        future = reward + 0.9 * future
        loss += -log_prob * (future - value.item()) + (value - future) ** 2
    opt.zero_grad()
    loss.backward()
    opt.step()
    memory.clear()
print(loss.item())
