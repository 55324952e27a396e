import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
held_out = torch.randn(64, 8)
log = {"loss": [], "scores": []}

def validate():
    model.eval()
    log["scores"].append(model(held_out).sigmoid().detach())
    model.train()

for x in torch.randn(30, 16, 8):
    opt.zero_grad()
    loss = F.binary_cross_entropy_with_logits(model(x), (x[:, :1] > 1).float())
    loss.backward()
    opt.step()
    log["loss"].append(loss.item())
    validate()
print(log["loss"][-1], len(log["scores"]))
