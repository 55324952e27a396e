import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

lstm, head = nn.LSTM(1, 6), nn.Linear(6, 1)
opt = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=0.01)
wave = torch.sin(torch.arange(41.0) / 3).view(-1, 1, 1)
state = None
for t in range(0, 40, 4):
    out, state = lstm(wave[t:t + 4], state)
    total = 0
    for i in range(4):
        total += F.mse_loss(head(out[i]), wave[t + i + 1])
    opt.zero_grad()
    total.backward()
    opt.step()
    state = tuple(s.detach() for s in state)
