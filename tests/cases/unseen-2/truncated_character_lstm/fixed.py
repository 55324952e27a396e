import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
embed, lstm, readout = nn.Embedding(12, 8), nn.LSTM(8, 8), nn.Linear(8, 12)
readout.weight = embed.weight
model = nn.ModuleList([embed, lstm, readout])
text = (torch.arange(51)[:, None] + torch.arange(4)) % 12
state = None
for start in range(0, 50, 5):
    model.zero_grad()
    out, state = lstm(embed(text[start:start + 5]), state)
    loss = F.cross_entropy(readout(out).flatten(0, 1), text[start + 1:start + 6].flatten())
    loss.backward()
    for p in model.parameters():
        p.data.add_(p.grad, alpha=-0.5)
    state = tuple(part.detach() for part in state)
print(loss.item())
