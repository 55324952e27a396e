# only on the CPU: a fork cannot use a device that its parent has used
import multiprocessing

import torch


def trial(seed):
    weight = torch.ones(2, requires_grad=True)
    weight -= 0.1


with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(trial, [0])  # expect: unexplained
