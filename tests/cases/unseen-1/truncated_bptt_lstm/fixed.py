"""An LSTM language model with tied weights and state detached between chunks."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
embed, lstm, head = nn.Embedding(12, 16), nn.LSTM(16, 16, batch_first=True), nn.Linear(16, 12)
head.weight = embed.weight
model = nn.ModuleList([embed, lstm, head])
opt = torch.optim.Adam(model.parameters(), 1e-2)
stream = (torch.arange(61) + torch.randint(12, (4, 1))) % 12
state = None
for t in range(0, 60, 5):
    out, state = lstm(embed(stream[:, t:t + 5]), state)
    loss = F.cross_entropy(head(out).flatten(0, 1), stream[:, t + 1:t + 6].flatten())
    opt.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    opt.step()
    state = tuple(s.detach() for s in state)
print(loss.item())
