# not on a GPU: there the check is in a kernel, after which no value can be read
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
inputs, targets = torch.randn(16, 4), torch.rand(16, 4)
inputs[3, 1] = float("nan")
model = nn.Linear(4, 4)
chances = model(inputs).sigmoid()  # expect: nan-in-data
F.binary_cross_entropy(chances, targets).backward()
