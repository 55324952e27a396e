import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(48, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
maps = []

def saliency(image):
    image = image.clone().requires_grad_()
    net(image).max(1).values.sum().backward()
    return image.grad.abs()

for step, x in enumerate(torch.randn(10, 8, 1, 6, 6)):
    if step % 3 == 0:
        maps.append(saliency(x[:1]))
    opt.zero_grad()
    loss = F.cross_entropy(net(x), (x.mean((1, 2, 3)) > 0).long())
    loss.backward()
    opt.step()
print(loss.item(), torch.cat(maps).mean().item())
