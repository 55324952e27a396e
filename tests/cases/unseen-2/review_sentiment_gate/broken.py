import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

def block(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, outputs),
        nn.Sigmoid(),
        nn.Dropout(0.2, inplace=True),
    )

net = nn.Sequential(nn.EmbeddingBag(30, 8), block(8, 12), nn.Linear(12, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for words in torch.randint(30, (8, 10, 6)):
    loss = F.cross_entropy(net(words), words[:, 0] % 2)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
