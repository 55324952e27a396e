import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Runner:
    def __init__(self):
        self.net = nn.Sequential(nn.EmbeddingBag(30, 8), nn.Linear(8, 2))
        self.opt = torch.optim.Adam(self.net.parameters(), lr=0.02)

    def train(self, tokens):
        self.net.train()
        loss = F.cross_entropy(self.net(tokens), tokens[:, 0] % 2)
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()

    def evaluate(self, tokens):
        self.net.eval()
        torch.set_grad_enabled(False)
        return (self.net(tokens).argmax(1) == tokens[:, 0] % 2).float().mean().item()

runner = Runner()
for epoch in range(3):
    runner.train(torch.randint(30, (16, 5)))
    print(runner.evaluate(torch.randint(30, (16, 5))))
