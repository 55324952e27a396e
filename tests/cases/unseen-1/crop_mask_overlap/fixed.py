import torch
from torch import nn

torch.manual_seed(0)

def dice(logits, mask):
    probs = logits.sigmoid()
    pred = probs
    overlap = (pred * mask).sum()
    return 1 - (2 * overlap + 1) / (pred.sum() + mask.sum() + 1)

def main():
    net = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 1))
    opt = torch.optim.Adam(net.parameters(), lr=0.01)
    for images in torch.randn(5, 2, 3, 8, 8):
        loss = dice(net(images), (images[:, 1:2] > 0).float())
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(loss.item())

if __name__ == "__main__":
    main()
