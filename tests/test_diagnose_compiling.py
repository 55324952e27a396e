"""A program that is watched compiles what it would compile alone."""

import sys
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from autograd_pitfalls import diagnose, trace

pytestmark = pytest.mark.cpu_only


class Broken(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)

    def forward(self, x):
        x = super().forward(x).sin()
        torch._dynamo.graph_break()
        return x.cos()


class Around(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x.exp()) * 2


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x = x + x
        torch._dynamo.graph_break()
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient


def encoder(**options):
    layer = nn.TransformerEncoderLayer(4, 2, 4, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def checkpointed(reentrant):
    block = Broken()
    return Around(lambda x: checkpoint(block, x, use_reentrant=reentrant))


MODELS = {
    "encoder": encoder,
    "encoder with a break": lambda: encoder(activation=Broken()),
    "DDP": lambda: DistributedDataParallel(Around(nn.Linear(4, 4))),
    "DDP inside a model": lambda: Around(DistributedDataParallel(Broken())),
    "Function with a break": lambda: Around(Double.apply),
    "reentrant checkpoint": lambda: checkpointed(True),
    "checkpoint": lambda: checkpointed(False),
}


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def compiled_graphs(make, watch, beforehand):
    sizes = []

    def backend(module, _inputs):
        sizes.append(len(module.graph.nodes))
        return module.forward

    torch.compiler.reset()
    model = torch.compile(make(), backend=backend) if beforehand else None
    with watch() as report:
        model = model if beforehand else torch.compile(make(), backend=backend)
        for _ in range(2):
            model(torch.randn(2, 3, 4, requires_grad=True)).sum().backward()
    return sizes, report


@pytest.mark.parametrize("beforehand", [False, True], ids=["compiled inside", "compiled before"])
@pytest.mark.parametrize("name", MODELS)
def test_the_same_graphs_are_compiled(name, beforehand):
    alone, _ = compiled_graphs(MODELS[name], nullcontext, beforehand)
    watched, report = compiled_graphs(MODELS[name], diagnose, beforehand)
    traced, _ = compiled_graphs(MODELS[name], trace, beforehand)
    assert alone and watched == traced == alone
    assert not report.findings and not any("diagnoser itself" in note for note in report.notes)


@pytest.mark.parametrize("cleared", [False, True])
def test_the_ledger_holds_for_a_replica_that_is_compiled(cleared):
    torch.compiler.reset()
    with diagnose() as report:
        model = torch.compile(DistributedDataParallel(Around(Broken())), backend="aot_eager")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(6):
            if cleared:
                optimizer.zero_grad()
            model(torch.randn(3, 4)).square().mean().backward()
            optimizer.step()
    assert [finding.kind for finding in report.findings] == ([] if cleared else ["never-zeroed"])
    assert not report.suspicions and report.checked.changed == 2
