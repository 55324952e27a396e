import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Pointer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(1, 8)
        self.cell = nn.GRUCell(8, 8)

    def forward(self, values, order):
        keys = self.embed(values.unsqueeze(-1))
        rows, state, total = torch.arange(len(values)), keys.mean(1), 0
        seen = torch.zeros_like(values, dtype=torch.bool)
        for pick in order.T[:3]:
            scores = (keys @ state.unsqueeze(-1)).squeeze(-1).masked_fill(seen, -1e4)
            total = total + F.cross_entropy(scores, pick)
            seen[rows, pick] = True
            state = self.cell(keys[rows, pick], state)
        return total

net = Pointer()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(6):
    values = torch.rand(6, 5)
    opt.zero_grad()
    net(values, values.argsort(1)).backward()
    opt.step()
