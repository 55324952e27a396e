# only on the CPU: a fork cannot use a device that its parent has used
import torch
from torch import nn
from torch.utils.data import DataLoader

encoder = nn.Linear(2, 2)


def collate(rows):
    return encoder(torch.stack(rows)).numpy()


batches = DataLoader(torch.ones(4, 2), collate_fn=collate, num_workers=1, multiprocessing_context="fork")
next(iter(batches))  # expect: unexplained
