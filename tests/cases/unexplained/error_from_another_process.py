# only on the CPU: autograd refuses to run in a fork of a process that has a device's thread
import multiprocessing

import torch


def trial(seed):
    loss = torch.ones(2, requires_grad=True).exp().sum()
    loss.backward()
    loss.backward()


with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(trial, [0])  # expect: unexplained
