from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

@dataclass
class Config:
    widths: tuple = (14, 24, 12)
    activation: str = "Tanh"
    dropout: float = 0.1
    lr: float = 0.01

def build(cfg):
    layers = []
    for n_in, n_out in zip(cfg.widths, cfg.widths[1:]):
        layers.append(nn.Linear(n_in, n_out))
        layers.append(getattr(nn, cfg.activation)())
        layers.append(nn.Dropout(cfg.dropout, inplace=True))
    return nn.Sequential(*layers, nn.Linear(cfg.widths[-1], 1))

cfg = Config()
model = build(cfg)
opt = torch.optim.RMSprop(model.parameters(), lr=cfg.lr)
accounts = torch.randn(400, 14)
defaulted = (accounts[:, :1] - accounts[:, 3:4] > 0.5).float()
for x, y in zip(accounts.split(40), defaulted.split(40)):
    logits = model(x)
    loss = F.binary_cross_entropy_with_logits(logits, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(loss.item())
