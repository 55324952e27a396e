import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.Adam(net.parameters(), lr=0.02)
x = torch.randn(24, 4)
y = x[:, :3].argmax(1)
losses, outputs, total = [], [], torch.zeros(())
for step in range(12):
    out = net(x[:16])
    loss = F.cross_entropy(out, y[:16])
    losses.append(loss.item())
    outputs.append(out.detach().numpy())
    total += loss.detach()
    opt.zero_grad()
    loss.backward()
    opt.step()
    with torch.inference_mode():
        accuracy = (net(x[16:]).argmax(1) == y[16:]).float().mean().item()
print(torch.tensor(losses).mean(), total, accuracy)
