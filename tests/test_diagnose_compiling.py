"""A program that is watched compiles what it would compile alone."""

import sys
from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch._dynamo import compiled_autograd
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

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


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x @ (2 * torch.eye(2))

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
    "unflatten": lambda: Around(nn.Unflatten(-1, (2, 2))),
    "NumPy": lambda: Around(lambda x: x * torch.from_numpy(np.arange(4.0) * 2 + 1)),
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


def test_an_earlier_compilation_is_used_as_it_is():
    torch.compiler.reset()
    sine = torch.compile(lambda x: x.sin(), backend="eager")
    sine(torch.ones(2))
    with torch.compiler.set_stance("fail_on_recompile"), diagnose():
        assert sine(torch.zeros(2)).tolist() == [0, 0]


def test_compiled_autograd_gets_no_hook_of_ours_and_is_named():
    def sizes(watch):
        def backend(module, _inputs):
            found.append(len(module.graph.nodes))
            return module.forward

        torch.compiler.reset()
        found, w = [], torch.ones(2, requires_grad=True)
        with watch() as report, compiled_autograd._enable(torch.compile(backend=backend)):
            Scale.apply(w).sqrt().sum().backward()
        return found, report

    (alone, _), (watched, report) = sizes(nullcontext), sizes(diagnose)
    assert alone and watched == alone and any("Compiled autograd" in n for n in report.notes)


def test_make_fx_and_a_flop_counter_see_nothing_of_the_checks():
    def slope(w):
        return torch.autograd.grad(Scale.apply(w).tanh().sum(), w)

    def seen():
        w = torch.ones(2, 2, requires_grad=True)
        with FlopCounterMode(display=False) as counter:
            slope(w)
        return make_fx(slope)(w).code, counter.get_total_flops()

    alone = seen()
    with diagnose() as report:
        assert seen() == alone
    assert alone[1] and any("make_fx" in note for note in report.notes)


@pytest.mark.parametrize(
    ("fault", "by_hand"),
    [
        *product([None, "never-zeroed"], [False, True]),
        ("not-in-optimizer", False),
        ("unused-parameter", False),
    ],
)
def test_a_compiled_update_is_judged_by_its_effect(fault, by_hand):
    def descend():
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
                if not fault:
                    weight.grad.zero_()

    torch.compiler.reset()
    with diagnose() as report:
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
        held = [*(model[0] if fault == "not-in-optimizer" else model).parameters()]
        held += [nn.Parameter(torch.ones(1))] * (fault == "unused-parameter")
        step = descend if by_hand else torch.optim.Adam(held).step
        step = torch.compile(step, backend="aot_eager")
        for _ in range(10):
            if fault != "never-zeroed" and not by_hand:
                model.zero_grad()
            model(torch.randn(3, 4)).square().mean().backward()
            step()
    assert [found.kind for found in report.findings + report.suspicions] == [fault] * bool(fault)
    assert report.checked.steps == 10 and report.checked.changed


def test_a_compiled_pass_for_an_inputs_gradient_is_not_proved_to_be_wasted():
    @torch.compile(backend="aot_eager")
    def perturbed(x):
        model(x.requires_grad_()).sum().backward()
        return (x + 0.1 * x.grad.sign()).detach()

    with diagnose() as report:
        model = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(10):
            x = perturbed(torch.randn(3, 2))
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
    assert not report.findings and report.checked.passes == 20
