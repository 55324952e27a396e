import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(6, 4)
        self.register_buffer("queue", F.normalize(torch.randn(32, 4), dim=1))
        self.cursor = 0

    @torch.no_grad()
    def enqueue(self, keys):
        self.queue[self.cursor:self.cursor + len(keys)] = keys
        self.cursor = (self.cursor + len(keys)) % len(self.queue)

    def forward(self, a, b):
        q = F.normalize(self.encoder(a), dim=1)
        k = F.normalize(self.encoder(b), dim=1).detach()
        logits = torch.cat([(q * k).sum(1, keepdim=True), q @ self.queue.clone().T], 1)
        self.enqueue(k)
        return -(logits / 0.2).log_softmax(1)[:, 0].mean()

model = Contrast()
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(8, 8, 6):
    loss = model(x, x + 0.1 * torch.randn_like(x))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
