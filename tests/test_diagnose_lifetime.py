"""Graph lifetime and writes: what whole programs in `cases/` cannot show."""

import copy
import linecache
import sys

import pytest
import torch
from torch import nn

from autograd_pitfalls import diagnose
from autograd_pitfalls.graph import internals


def blamed(report):
    return [(f.kind, f.located and linecache.getline(*f.culprit).strip()) for f in report.findings]


def train(model, steps=6):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()


class Scaled(nn.Linear):
    def __init__(self):
        super().__init__(4, 1)
        self.scale = self.bias.exp()

    def forward(self, x):
        return super().forward(x) * self.scale.contiguous()


@pytest.mark.parametrize(
    ("build", "use", "kind"),
    [
        (Scaled, train, "stale-derived-tensor"),
        (Scaled, copy.deepcopy, "deepcopy-of-non-leaf"),
        (
            lambda: nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.ReLU(inplace=True)),
            train,
            "modified-in-place",
        ),
    ],
)
def test_no_line_is_blamed_for_what_was_built_before_recording(build, use, kind):
    model = build()
    with pytest.raises(RuntimeError), diagnose() as report:
        use(model)
    assert blamed(report) == [(kind, False)]


def test_a_hooks_size_error_is_not_put_on_a_harmless_resize():
    with pytest.raises(RuntimeError, match="size"), diagnose() as report:
        model = nn.Linear(4, 3, bias=False)
        train(model)
        model.weight.data, model.weight.grad = model.weight.data[:2], None
        train(model)
        model.weight.register_hook(lambda gradient: gradient + torch.ones(7))
        train(model)
    assert "resized-parameter" not in dict(blamed(report))


@pytest.mark.parametrize("is_parameter", [True, False])
def test_set_is_noticed_on_any_leaf_and_located_on_a_parameter(is_parameter):
    with pytest.raises(RuntimeError, match="size"), diagnose() as report:
        weight = nn.Parameter(torch.ones(4)) if is_parameter else torch.ones(4, requires_grad=True)
        optimizer = torch.optim.Adam([weight])
        for _ in range(2):
            optimizer.zero_grad()
            weight.square().sum().backward()
            optimizer.step()
            with torch.no_grad():
                weight.set_(torch.ones(3))
    assert blamed(report) == [("resized-parameter", is_parameter and "weight.set_(torch.ones(3))")]
    assert report.explains_error


@pytest.mark.cpu_only  # on CUDA it depends on the kernel: see test_gpu.py
@pytest.mark.parametrize("order", [(False, True), (True, False), (True, True), (False, False)])
def test_running_statistics_are_reported_exactly_when_the_gradient_changes(order):
    def gradient(between):
        layer, x = nn.BatchNorm1d(2), torch.arange(6.0).view(3, 2).requires_grad_()
        loss = layer.train(order[0])(x).pow(3).sum()
        if between:
            layer.train(order[1])(10 * x.detach())
        return torch.autograd.grad(loss, x)[0]

    with diagnose() as report:
        disturbed = gradient(between=True)
    wrong = not disturbed.equal(gradient(between=False))
    assert [kind for kind, _ in blamed(report)] == ["hidden-write"] * wrong
    assert wrong == (order == (False, True))


@pytest.mark.parametrize(
    ("view", "words"),
    [
        (lambda x: x.unbind()[0], "one of several"),
        (torch.no_grad()(lambda x: x[0]), "under no_grad"),
        (torch.inference_mode()(lambda x: x[0]), "under inference_mode"),
    ],
)
def test_a_refused_write_says_what_is_special_about_the_view(view, words):
    with pytest.raises(RuntimeError, match="view"), diagnose() as report:
        row = view(torch.ones(2, 2, requires_grad=True) * 2)
        row.mul_(2)
    assert blamed(report) == [("in-place-on-view", "row.mul_(2)")]
    assert words in report.findings[0].message


def test_with_a_debugger_attached_the_line_that_keeps_graphs_is_not_guessed():
    before, kept = sys.gettrace(), []
    sys.settrace(lambda *_: None)
    try:
        with diagnose() as report:
            model = nn.Linear(4, 1)
            model.register_forward_hook(lambda _, __, output: kept.append(output.exp()))
            train(model, steps=10)
    finally:
        sys.settrace(before)
    assert blamed(report) == [("graph-kept-alive", False)]


def test_the_search_for_kept_graphs_is_linear_in_the_length_of_an_unroll(monkeypatch):
    def edges_read(length):
        reads.clear()
        with diagnose() as report:
            cell, kept = nn.RNNCell(4, 4), []
            optimizer = torch.optim.SGD(cell.parameters(), lr=0.001)
            for _ in range(7):
                states = [torch.zeros(2, 4)]
                for x in torch.randn(length, 2, 4):
                    states.append(cell(x, states[-1]))
                kept.append(states)
                optimizer.zero_grad()
                states[-1].sum().backward()
                optimizer.step()
        assert blamed(report) == [("graph-kept-alive", "kept.append(states)")]
        return len(reads)

    reads, edges_of = [], internals.edges_of
    monkeypatch.setattr(internals, "edges_of", lambda node: reads.append(0) or edges_of(node))
    assert edges_read(40) < 5 * edges_read(10)


@pytest.mark.cpu_only
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_forward_may_assign_attributes_and_call_set():
    class Net(nn.Linear):
        def forward(self, x):
            self.last = x.clone().set_(2 * x)
            return super().forward(x)

    with diagnose() as report:
        train(torch.compile(Net(4, 1), backend="eager", fullgraph=True))
    assert blamed(report) == []
