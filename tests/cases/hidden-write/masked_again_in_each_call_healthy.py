import torch
from torch import nn

torch.manual_seed(0)


class MaskedLinear(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)
        self.register_buffer("mask", torch.ones(width, width).tril())

    def forward(self, x):
        self.weight.data *= self.mask
        self.bias.data.clamp_(-1, 1)
        return super().forward(x)


model = nn.Sequential(MaskedLinear(6), nn.Tanh(), MaskedLinear(6))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(10):
    first, second = torch.randn(2, 16, 6)
    loss = (model(first) - first).square().mean() + (model(second) - second).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
