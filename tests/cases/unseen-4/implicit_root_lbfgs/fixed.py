import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class CubicRoot(torch.autograd.Function):
    """The real solution y of y**3 + y = x."""

    @staticmethod
    def forward(ctx, x):
        target = x.detach().numpy()
        y = np.cbrt(target)
        for _ in range(25):
            y = y - (y ** 3 + y - target) / (3 * y ** 2 + 1)
        y = torch.from_numpy(y)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return grad / (3 * y.square() + 1)

load = torch.randn(64, 3, dtype=torch.float64)
deflection = CubicRoot.apply(load @ torch.tensor([[2.0], [-1.0], [0.5]]).double())
deflection += 0.05 * torch.randn_like(deflection)
model = nn.Linear(3, 1).double()
opt = torch.optim.LBFGS(model.parameters(), max_iter=2, max_eval=6, line_search_fn="strong_wolfe")

def closure():
    opt.zero_grad()
    loss = F.mse_loss(CubicRoot.apply(model(load)), deflection)
    loss.backward()
    return loss

for step in range(8):
    print(step, opt.step(closure).item())
