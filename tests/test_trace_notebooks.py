"""After `setup()`, cells are traced."""

import os

import forked

SETUP = "import torch\nfrom autograd_pitfalls import *\nsetup()"
SHOW = """
def show(out):
    graph = snapshot(out)
    print([n.module for n in graph.nodes if not n.leaf], *map(tuple, graph.sources.values()))
"""
MODEL = """\
class Net(torch.nn.Module):
    def forward(self, x):
        answer = "secret"
        return x.{}()
net = Net()"""


def outputs(cells, folder):
    return [text.strip() for text in forked.cell_outputs(cells, folder, os.environ)]


def test_cells_show_the_lines_that_made_nodes_as_they_were_run(tmp_path):
    run = "x = torch.ones(2, requires_grad=True)\nold = net(x) * 2\nshow(old)"
    cells = [SETUP, SHOW, MODEL.format("sin"), run, MODEL.format("cos"), "show(net(x) + old)"]
    *_, first, _, second = outputs(cells, tmp_path)
    lines = {1: "class Net(torch.nn.Module):", 2: "    def forward(self, x):"}
    sin, cos = (("another cell", lines | {4: f"        return x.{f}()"}) for f in ("sin", "cos"))
    assert first == f"[None, ''] {('this cell', {2: 'old = net(x) * 2'})} {sin}"
    assert str(sin) in second and str(cos) in second and "secret" not in second


def test_setup_can_be_repeated_and_can_switch_tracing_off(tmp_path):
    ask = "print(snapshot(torch.ones(1, requires_grad=True) * 2).traced)"
    off = "setup(trace=False);"
    cells = [SETUP, SETUP, ask, off, ask, off, "with trace(): " + ask, ask, SETUP, ask]
    answers = [text for text in outputs(cells, tmp_path) if text in ("True", "False")]
    assert answers == ["True", "False", "True", "False", "True"]


def test_errors_are_the_same_whether_or_not_setup_ran_during_a_diagnosis(tmp_path):
    fail = """
import sys, warnings
with warnings.catch_warnings(action="error"), raises(RuntimeError, "enable anomaly detection"):
    torch.ones(1, requires_grad=True).exp().add_(1).backward()
assert snapshot(torch.ones(1, requires_grad=True) * 2).traced
assert not (sys.gettrace() or torch.is_anomaly_enabled())"""
    cells = ["from autograd_pitfalls import *", "%diagnose on", SETUP, "%diagnose off", fail]
    forked.run_cells(cells, tmp_path, os.environ)


def test_setup_leaves_young_cycles_to_the_collector_and_spares_the_rest(tmp_path):
    count = """
import gc
generations = []
gc.callbacks.append(lambda _, info: generations.append(info["generation"]))
gc.collect()
generations.clear()
kept = [[] for _ in range(600_000)]
print(0 in generations, 2 in generations)"""
    assert outputs([SETUP, count], tmp_path)[1] == "True False"
