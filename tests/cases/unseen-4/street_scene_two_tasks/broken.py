import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class SceneNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.SiLU())
        self.depth = nn.Conv2d(6, 1, 1)
        self.labels = nn.Conv2d(6, 3, 1)

    def losses(self, image, depth, labels):
        features = self.trunk(image)
        yield "depth", F.l1_loss(self.depth(features), depth)
        yield "labels", F.cross_entropy(self.labels(features), labels)

def train_step(model, opt, batch, weights):
    opt.zero_grad()
    report = {}
    for name, loss in model.losses(*batch):
        (weights[name] * loss).backward()
        report[name] = round(loss.item(), 4)
    opt.step()
    return report

model = SceneNet()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(10):
    image = torch.randn(4, 3, 8, 8)
    batch = (image, image.mean(1, keepdim=True), image.argmax(1))
    print(step, train_step(model, opt, batch, {"depth": 0.5, "labels": 1.0}))
