import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def distances(points):
    offsets = points[:, None] - points[None]
    return (offsets.pow(2).sum(-1) + 1e-9) ** 0.5

truth = torch.rand(7, 2)
table = torch.cdist(truth, truth)
places = nn.Embedding(7, 2)
for step in range(8):
    stress = F.mse_loss(distances(places(torch.arange(7))), table)
    (slope,) = torch.autograd.grad(stress, places.weight)
    with torch.no_grad():
        places.weight -= 0.3 * slope
    print(stress.item())
