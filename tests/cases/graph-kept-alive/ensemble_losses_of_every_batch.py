import torch
from torch import nn

torch.manual_seed(0)
members = [nn.Linear(4, 1) for _ in range(7)]
optimizers = [torch.optim.SGD(member.parameters(), lr=0.1) for member in members]

losses = []
for step in range(6):
    inputs = torch.randn(16, 4)
    for member, optimizer in zip(members, optimizers):
        loss = (member(inputs) - inputs[:, :1]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss)  # expect: graph-kept-alive
