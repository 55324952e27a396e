import torch
from torch import nn

torch.manual_seed(0)

class ObservedMSE(nn.Module):
    def forward(self, prediction, target):
        seen = ~target.isnan()
        error = (prediction - target.nan_to_num()) ** 2
        return error[seen].mean()

class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(2, 10, batch_first=True)
        self.out = nn.Linear(10, 3)

    def forward(self, rain):
        return self.out(self.gru(rain)[0][:, -1])

def weeks(count):
    for week in range(count):
        rain = torch.rand(12, 7, 2)
        level = rain[:, -3:].sum(-1)
        level[torch.rand(12, 3) < 0.01 * week] = float("nan")
        yield rain, level

model, criterion = Forecaster(), ObservedMSE()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for rain, level in weeks(10):
    opt.zero_grad()
    loss = criterion(model(rain), level)
    loss.backward()
    opt.step()
    print(loss.item())
