import torch
from torch import nn

torch.manual_seed(0)

class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(6, 4)
        self.register_buffer("queue", torch.randn(16, 4))
        self.cursor = 0

    @torch.no_grad()
    def push(self, keys):
        self.queue[self.cursor:self.cursor + len(keys)] = keys
        self.cursor = (self.cursor + len(keys)) % 16

    def forward(self, a, b):
        q, k = self.encoder(a), self.encoder(b).detach()
        negatives = q @ self.queue.clone().T
        logits = torch.cat([(q * k).sum(1, keepdim=True), negatives], 1)
        self.push(k)
        return -logits.log_softmax(1)[:, 0].mean()

model = Contrast()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for x in torch.randn(6, 4, 6):
    opt.zero_grad()
    loss = model(x, x + 0.1 * torch.randn_like(x))
    loss.backward()
    opt.step()
print(loss.item())
