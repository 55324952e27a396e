import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
scorer, head = nn.Linear(5, 1, bias=False), nn.Linear(5, 1)
opt = torch.optim.SGD([*scorer.parameters(), *head.parameters()], lr=0.1)
items, sizes = torch.randn(6, 4, 5), torch.tensor([4, 2, 0, 3, 1, 4])
padding = torch.arange(4) >= sizes[:, None]

def pool(items):
    bias = torch.zeros(padding.shape).masked_fill(padding, float("-inf"))
    weights = (scorer(items)[..., 0] + bias).softmax(1)
    weights = weights.masked_fill(padding, 0.0)
    return (weights[..., None] * items).sum(1)

history = []
for epoch in range(8):
    loss = F.mse_loss(head(pool(items))[:, 0], sizes.float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    history.append(loss.item())
print(history)
