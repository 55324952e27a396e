import torch
from torch import nn

torch.manual_seed(0)
encoder, decoder = nn.Linear(8, 3), nn.Linear(3, 8)
encoder_optimizer = torch.optim.Adam(encoder.parameters())
decoder_optimizer = torch.optim.Adam(decoder.parameters())  # suspect: not-in-optimizer

for step in range(12):
    inputs = torch.randn(16, 8)
    encoder_optimizer.zero_grad()
    decoder_optimizer.zero_grad()
    nn.functional.mse_loss(decoder(encoder(inputs)), inputs).backward()
    encoder_optimizer.step()
