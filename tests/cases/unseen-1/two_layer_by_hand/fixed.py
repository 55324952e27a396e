import torch
import torch.nn.functional as F

torch.manual_seed(0)

def init(n_in, n_out):
    w = (torch.randn(n_in, n_out) * 0.1).requires_grad_()
    b = torch.zeros(n_out, requires_grad=True)
    return {"w": w, "b": b}

layers = [init(4, 8), init(8, 1)]
x = torch.randn(32, 4)
y = x.sum(1, keepdim=True)
for step in range(10):
    h = torch.tanh(x @ layers[0]["w"] + layers[0]["b"])
    loss = F.mse_loss(h @ layers[1]["w"] + layers[1]["b"], y)
    loss.backward()
    with torch.no_grad():
        for layer in layers:
            for p in layer.values():
                p -= 0.1 * p.grad
                p.grad = None
print(loss.item())
