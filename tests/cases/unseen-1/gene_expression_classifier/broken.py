import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def block(n_in, n_out):
    return nn.Sequential(
        nn.Linear(n_in, n_out),
        nn.Sigmoid(),
        nn.Dropout(0.2, inplace=True),
    )

def main():
    model = nn.Sequential(block(12, 16), block(16, 8), nn.Linear(8, 3))
    opt = torch.optim.Adam(model.parameters())
    for x in torch.randn(5, 16, 12):
        loss = F.cross_entropy(model(x), x[:, :3].argmax(1))
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(loss.item())

main()
