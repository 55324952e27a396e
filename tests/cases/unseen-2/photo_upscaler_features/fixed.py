import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
upscaler = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.PixelShuffle(2))
judge = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU()).requires_grad_(False)
opt = torch.optim.Adam(upscaler.parameters(), lr=0.01)

def describe(image):
    return judge(image - 0.5)

for sharp in torch.rand(8, 4, 1, 8, 8):
    guess = upscaler(F.avg_pool2d(sharp, 2))
    feature_loss = F.mse_loss(describe(guess), describe(sharp))
    loss = F.l1_loss(guess, sharp) + 2.0 * feature_loss
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
