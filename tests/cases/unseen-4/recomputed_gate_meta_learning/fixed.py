import torch
import torch.nn.functional as F

torch.manual_seed(0)

class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value, gate):
        ctx.save_for_backward(value, gate)
        return value * gate.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        value, gate = ctx.saved_tensors
        s = gate.sigmoid()
        return grad * s, grad * value * s * (1 - s)

def predict(weights, x):
    value, gate = (x @ weights[0]).chunk(2, -1)
    return Gate.apply(value, gate) @ weights[1]

weights = [(0.4 * torch.randn(*s)).requires_grad_() for s in ((2, 12), (6, 1))]
opt = torch.optim.Adam(weights, lr=0.03)
for step in range(10):
    opt.zero_grad()
    for task in range(3):
        x = torch.randn(24, 2)
        y = x @ (1 + 0.3 * torch.randn(2, 1))
        inner = F.mse_loss(predict(weights, x[:12]), y[:12])
        grads = torch.autograd.grad(inner, weights, create_graph=True)
        adapted = [w - 0.1 * g for w, g in zip(weights, grads)]
        outer = F.mse_loss(predict(adapted, x[12:]), y[12:])
        (outer / 3).backward()
    opt.step()
    print(step, outer.item())
