import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

encoder = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 6))
opt = torch.optim.Adam(encoder.parameters(), lr=0.01)

def contrastive(codes):
    left, right = F.normalize(codes, dim=1).chunk(2)
    return F.cross_entropy(8 * left @ right.T, torch.arange(len(left)))

def accumulate(views):
    chunks = views.split(8)
    with torch.no_grad():
        codes = torch.cat([encoder(chunk) for chunk in chunks])
    codes.requires_grad_()
    loss = contrastive(codes)
    loss.backward()
    for chunk, grad in zip(chunks, codes.grad.split(8)):
        encoder(chunk).backward(grad)
    return loss.item()

for step in range(10):
    items = torch.randn(16, 8)
    views = items.repeat(2, 1) + 0.3 * torch.randn(32, 8)
    opt.zero_grad()
    value = accumulate(views)
    opt.step()
    print(step, value)
