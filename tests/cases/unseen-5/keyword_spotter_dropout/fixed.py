from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


@dataclass
class Config:
    channels: int = 12
    dropout: float = 0.1
    words: int = 4


class GatedConv(nn.Module):
    def __init__(self, inputs, cfg):
        super().__init__()
        self.value = nn.Conv1d(inputs, cfg.channels, 3, padding=1)
        self.gate = nn.Sequential(
            nn.Conv1d(inputs, cfg.channels, 3, padding=1),
            nn.Sigmoid(),
            nn.Dropout(cfg.dropout),
        )

    def forward(self, x):
        return self.value(x) * self.gate(x)


cfg = Config()
model = nn.Sequential(GatedConv(8, cfg), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(cfg.channels, cfg.words))
opt = torch.optim.Adam(model.parameters(), lr=0.03)
for frames in torch.randn(10, 16, 8, 20):
    word = torch.randint(cfg.words, (16,))
    frames = frames + F.one_hot(word, 8).unsqueeze(-1)
    loss = F.cross_entropy(model(frames), word)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(loss.item())
