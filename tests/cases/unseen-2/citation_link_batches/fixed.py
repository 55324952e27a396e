import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
adjacency = (torch.rand(20, 20) < 0.2).float()
words = torch.randn(20, 6)
encoder = nn.Linear(6, 8)
opt = torch.optim.Adam(encoder.parameters(), lr=0.01)

def embed_nodes():
    return torch.tanh(encoder(adjacency @ words / 4))

for epoch in range(3):
    for left, right in torch.randint(20, (4, 2, 16)):
        nodes = embed_nodes()
        score = (nodes[left] * nodes[right]).sum(1)
        loss = F.binary_cross_entropy_with_logits(score, adjacency[left, right])
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(epoch, loss.item())
