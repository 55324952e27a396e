import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Trainer:
    def __init__(self, model, classes):
        self.model = model
        self.model[2] = nn.Linear(16, classes)
        self.opt = torch.optim.AdamW(model.parameters(), lr=0.01)

    def fit(self, batches):
        for x in batches:
            self.model.zero_grad()
            loss = F.cross_entropy(self.model(x), x[:, :3].argmax(1))
            loss.backward()
            self.opt.step()
        return loss.item()

trainer = Trainer(nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 10)), 3)
print(trainer.fit(torch.randn(10, 16, 6)))
