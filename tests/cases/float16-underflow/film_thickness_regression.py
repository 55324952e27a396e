import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = torch.get_default_device().type


class Trainer:
    def __init__(self, model, device):
        self.model = model
        self.device = device
        self.opt = torch.optim.Adam(model.parameters(), lr=0.01, eps=1e-14)
        self.scaler = torch.amp.GradScaler(device, enabled=False)  # expect: float16-underflow

    def predict_mm(self, spectra):
        with torch.autocast(self.device, dtype=torch.float16):  # expect: float16-underflow
            tenths_of_micron = self.model(spectra)
        return 1e-4 * tenths_of_micron.float().squeeze(1)

    def step(self, spectra, thickness_mm):
        self.opt.zero_grad()
        loss = F.mse_loss(self.predict_mm(spectra), thickness_mm)  # expect: float16-underflow
        self.scaler.scale(loss).backward()  # expect: float16-underflow
        self.scaler.step(self.opt)
        self.scaler.update()
        return loss.item()


net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
trainer = Trainer(net, device)
for step in range(10):
    spectra = torch.randn(32, 8)
    thickness_mm = 1e-4 * (2 + 0.5 * spectra[:, 0])
    print(step, trainer.step(spectra, thickness_mm))
