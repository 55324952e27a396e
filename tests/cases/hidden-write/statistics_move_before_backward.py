import torch
from torch import nn

torch.manual_seed(0)


class Net(nn.Sequential):
    def forward(self, x):
        return super().forward(x).tanh()


model = Net(nn.Conv1d(4, 3, 1), nn.BatchNorm1d(3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for source, target in torch.randn(10, 2, 8, 4, 5):
    optimizer.zero_grad()
    first = model.eval()(target)
    second = model.train()(source)  # expect: hidden-write
    (first - second).square().mean().backward()
    optimizer.step()
