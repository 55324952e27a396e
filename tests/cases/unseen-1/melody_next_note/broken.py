import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Melody(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(12, 6)
        self.lstm = nn.LSTM(6, 10, batch_first=True)
        self.out = nn.Linear(10, 12)
        self.state = None

    def forward(self, notes):
        h, self.state = self.lstm(self.embed(notes), self.state)
        return self.out(h)

model = Melody()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
song = torch.randint(12, (2, 25))
for i in range(0, 24, 6):
    loss = F.cross_entropy(model(song[:, i:i + 6]).transpose(1, 2), song[:, i + 1:i + 7])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
