import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
encoder, decoder = nn.Linear(10, 12), nn.Linear(12, 10)
opt = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.02)
for step, x in enumerate(torch.rand(10, 16, 10).round()):
    logits = encoder(x).view(-1, 3, 4)
    noise = -torch.empty_like(logits).exponential_().log()
    soft = ((logits + noise) / max(0.5, 0.9 ** step)).softmax(-1)
    hard = torch.zeros_like(soft).scatter_(-1, soft.argmax(-1, keepdim=True), 1.0)
    code = hard - soft.detach() + soft
    negentropy = (logits.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()
    loss = F.binary_cross_entropy_with_logits(decoder(code.flatten(1)), x) + 0.1 * negentropy
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
