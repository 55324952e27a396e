import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Centre(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))

    def forward(self, h):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * h.mean(0)
        return h - self.mean

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), Centre(8), nn.Linear(8, 1))
opt = torch.optim.RMSprop(model.parameters(), lr=0.01)
for context in torch.randn(6, 16, 4):
    opt.zero_grad()
    loss = F.smooth_l1_loss(model(context), context[:, :1])
    loss.backward()
    opt.step()
print(loss.item())
