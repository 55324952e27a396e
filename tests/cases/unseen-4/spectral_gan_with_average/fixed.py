import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

generator = nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.ReLU(True), nn.Linear(16, 2))
norm = nn.utils.parametrizations.spectral_norm
critic = nn.Sequential(norm(nn.Linear(2, 16)), nn.LeakyReLU(0.2, True), norm(nn.Linear(16, 1)))
average = copy.deepcopy(generator).eval()
g_opt = torch.optim.Adam(generator.parameters(), lr=0.005, betas=(0.5, 0.99))
c_opt = torch.optim.Adam(critic.parameters(), lr=0.005, betas=(0.5, 0.99))

for step in range(6):
    fake = generator(torch.randn(32, 3))
    critic.zero_grad()
    F.softplus(-critic(0.3 * torch.randn(32, 2) + 1)).mean().backward()
    F.softplus(critic(fake.detach())).mean().backward()
    c_opt.step()

    generator.zero_grad()
    loss = F.softplus(-critic(fake)).mean()
    loss.backward()
    g_opt.step()

    for slow, fast in zip(average.parameters(), generator.parameters()):
        slow.data.lerp_(fast.data, 0.1)
    for slow, fast in zip(average.buffers(), generator.buffers()):
        slow.copy_(fast)
    print(step, loss.item())

with torch.inference_mode():
    print(average(torch.randn(64, 3)).mean(0))
