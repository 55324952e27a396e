import torch
from torch import nn

torch.manual_seed(0)
controller = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(controller.parameters(), lr=0.05)

def advance(state, dt=0.1):
    angle, speed = state.unbind(1)
    speed = speed + dt * (controller(state)[:, 0] - angle.sin())
    return torch.stack([angle + dt * speed, speed], 1)

state = torch.randn(6, 2)
for window in range(8):
    for tick in range(3):
        state = advance(state)
    cost = state.square().mean()
    opt.zero_grad()
    cost.backward()
    opt.step()
print(cost.item())
