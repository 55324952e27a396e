"""No Module and no optimizer: raw leaves updated by hand."""
import torch

torch.manual_seed(0)
w1 = (torch.randn(4, 16) * 0.5).requires_grad_()
w2 = (torch.randn(16, 1) * 0.25).requires_grad_()
bias = torch.zeros(1, requires_grad=True)
velocity = [torch.zeros_like(w1), torch.zeros_like(w2)]
x = torch.randn(64, 4)
y = x[:, :1] - x[:, 1:2] + 0.5
for step in range(15):
    loss = ((x @ w1).tanh() @ w2 + bias - y).square().mean()
    loss.backward()
    with torch.no_grad():
        for w, v in zip((w1, w2), velocity):
            v.mul_(0.9).add_(w.grad)
            w -= 0.02 * v
            w.grad.zero_()
    bias.data -= 0.02 * bias.grad.data
    bias.grad = None
print(loss.item())
