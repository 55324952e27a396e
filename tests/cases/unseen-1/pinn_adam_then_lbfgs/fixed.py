"""A Poisson PINN on fixed collocation points: Adam, then LBFGS with a closure."""
import torch
import torch.nn as nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
x = torch.linspace(0, 1, 24).unsqueeze(1).requires_grad_(True)
edge = torch.tensor([[0.0], [1.0]])
def derivative(u):
    return torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)[0]
def closure():
    net.zero_grad()
    residual = derivative(derivative(net(x))) + torch.sin(torch.pi * x)
    loss = residual.square().mean() + net(edge).square().mean()
    loss.backward()
    return loss
adam = torch.optim.Adam(net.parameters(), 1e-2)
for step in range(8):
    closure()
    adam.step()
lbfgs = torch.optim.LBFGS(net.parameters(), max_iter=3, line_search_fn="strong_wolfe")
for step in range(8):
    loss = lbfgs.step(closure)
print(loss.item())
