"""A compiled model trained with an optimizer built from the original module."""
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(6, 16), nn.Linear(16, 3)

    def forward(self, x):
        return self.last(self.first(x).relu_())
model = Net()
opt = torch.optim.SGD(model.parameters(), 0.1)
compiled = torch.compile(model, backend="aot_eager")
for step in range(10):
    x = torch.randn(32, 6)
    loss = F.cross_entropy(compiled(x), x[:, :3].argmax(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
