"""What only CUDA does. The CPU stays the default device, as it does in most programs.

The tests at the end stand in for the GPU, so that every run has some check of this code.
"""

import linecache
import os
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import forked
from autograd_pitfalls import check_gradients, diagnose, replay, snapshot, trace
from autograd_pitfalls.device import choose
from autograd_pitfalls.diagnosis.capture.flows import Flows

pytestmark = pytest.mark.cpu_only
on_gpu = pytest.mark.skipif(choose().device.type != "cuda", reason="needs DEVICE=cuda")


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 4))


def batch():
    return torch.randn(32, 16).cuda(), torch.randint(4, (32,)).cuda()


def step(model, optimizer, x, y):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    optimizer.step()


def train(model, steps=10):
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        step(model, optimizer, *batch())
    return model


def blamed(findings):
    return [(f.kind, linecache.getline(*f.culprit).strip()) for f in findings]


def captured(work, before):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        for _ in range(3):
            before()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return graph


def whole_step_in_a_graph():
    model, (x, y) = mlp().cuda(), batch()
    optimizer = torch.optim.Adam(model.parameters(), capturable=True)
    graph = captured(*[lambda: step(model, optimizer, x, y)] * 2)
    for _ in range(10):
        graph.replay()
    return model


def only_the_passes_in_a_graph():
    model, (x, y) = mlp().cuda(), batch()
    optimizer = torch.optim.Adam(model.parameters())

    def passes():
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()

    graph = captured(passes, lambda: step(model, optimizer, x, y))
    for _ in range(10):
        graph.replay()
        optimizer.step()
    return model


def graphed_module():
    return train(torch.cuda.make_graphed_callables(mlp().cuda(), batch()[:1]))


def compiled_with_graphs():
    torch.compiler.reset()
    return train(torch.compile(mlp().cuda(), mode="reduce-overhead"))


def fused_with_skipped_steps():
    model, scaler = mlp().cuda(), torch.amp.GradScaler(init_scale=2.0**27)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(14):
        x, y = batch()
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return model


def offloaded():
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        return train(mlp().cuda())


@on_gpu
def test_cudnns_dropout_state_is_no_activation():
    def activations(dropout):
        layers = nn.LSTM(4, 4, num_layers=2, dropout=dropout).cuda()
        return sum(snapshot(layers(torch.randn(3, 2, 4).cuda())[0], layers).activation_bytes)

    assert activations(0.0) <= activations(0.5) < 2 * activations(0.0)


@on_gpu
@pytest.mark.parametrize("stock", [False, True], ids=["own model", "PyTorch's encoder"])
def test_inductor_draws_the_same_dropout_when_watched(stock):
    def train():
        torch.compiler.reset()
        torch.manual_seed(0)
        parts = nn.Linear(8, 8), nn.Unflatten(-1, (2, 4)), nn.Dropout(), nn.Flatten(-2)
        model = nn.TransformerEncoderLayer(8, 2, 8) if stock else nn.Sequential(*parts)
        compiled = torch.compile(model.cuda())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (loss := compiled(torch.randn(3, 2, 8).cuda()).exp().mean()).backward()
            optimizer.step()
        return loss.item()

    with diagnose() as report:
        watched = train()
    assert watched == pytest.approx(train(), rel=1e-5) and not report.findings


@on_gpu
@pytest.mark.parametrize(
    ("program", "steps", "note"),
    [
        (whole_step_in_a_graph, 3, "from the first replay"),
        (only_the_passes_in_a_graph, 3, "from the first replay"),
        (graphed_module, 10, "inside of a CUDA graph"),
        (compiled_with_graphs, 10, "it is compiled"),
        (fused_with_skipped_steps, 14, ""),
        (offloaded, 10, ""),
    ],
)
def test_a_healthy_program_trains_the_same_and_is_told_what_was_not_seen(program, steps, note):
    def weights():
        return [parameter.tolist() for parameter in program().parameters()]

    plain = weights()
    with trace():
        assert weights() == plain
    with diagnose() as report:
        assert weights() == plain
    assert not report.findings and not report.suspicions, str(report)
    assert (report.checked.steps, report.checked.changed) == (steps, 4)
    assert note in str(report.notes) if note else not report.notes
    assert "fault in the diagnoser" not in str(report)


@on_gpu
def test_an_ordinary_step_waits_for_the_gpu_once(recwarn):
    model, (x, y) = mlp().cuda(), batch()
    optimizer = torch.optim.Adam(model.parameters())
    with diagnose():
        for _ in range(9):
            step(model, optimizer, x, y)
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step(model, optimizer, x, y)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(warning.message) for warning in recwarn) == 1


@on_gpu
def test_a_failed_check_in_a_kernel_is_not_called_our_fault(tmp_path):
    cell = """
import contextlib, torch
from autograd_pitfalls import diagnose
with contextlib.suppress(RuntimeError), diagnose() as report:
    weight = torch.nn.Parameter(torch.ones(2, device="cuda"))
    loss = torch.nn.functional.binary_cross_entropy(weight * torch.nan, weight.detach())
    loss.backward()
    loss.item()
print(report)
"""
    printed = forked.run_cells([cell], tmp_path, os.environ)
    assert "Diagnose it on the CPU" in printed and "fault in the diagnoser" not in printed


@on_gpu
def test_a_write_to_an_lstms_weights_is_not_also_called_hidden():
    with pytest.raises(RuntimeError, match="inplace"), diagnose() as report:
        lstm = nn.LSTM(8, 8).cuda()
        states, _ = lstm(torch.ones(5, 8).cuda())
        states.sum().backward(retain_graph=True)
        torch.optim.SGD(lstm.parameters()).step()
        states.square().sum().backward()
    assert [(f.kind, f.consequences) for f in report.findings] == [("step-before-backward", ())]


@on_gpu
@pytest.mark.parametrize("cudnn", [True, False])
@pytest.mark.parametrize("shape", [(6, 4), (6, 4, 5)])
def test_changed_statistics_are_a_finding_only_if_the_gradient_is_wrong(shape, cudnn):
    data = torch.randn(shape).cuda()

    def gradient(between):
        layer, x = nn.BatchNorm1d(4).cuda().eval(), data.clone().requires_grad_()
        with torch.backends.cudnn.flags(enabled=cudnn):
            loss = layer(x).pow(3).sum()
            if between:
                layer.train()(10 * data)
        return torch.autograd.grad(loss, x)[0]

    with diagnose() as report:
        disturbed = gradient(between=True)
    assert [f.kind for f in report.findings + report.suspicions] == ["hidden-write"]
    assert report.suspicions or not disturbed.equal(gradient(between=False))


@on_gpu
def test_a_graph_across_two_devices_is_replayed_whole():
    here, there, (x, _) = mlp(), mlp().cuda(), batch()
    loss = here(x.cpu()).sum() + there(x).sum().cpu()
    nodes = sorted(node.name for node in snapshot(loss).nodes)
    assert sorted(step.name for step in replay(loss).steps) == nodes


@on_gpu
def test_check_gradients_repeats_the_dropout_of_a_gpu_that_holds_no_parameter():
    first, rest, (x, y) = nn.Linear(16, 16), mlp().cuda(), batch()
    stream = torch.cuda.get_rng_state()
    report = check_gradients(lambda: F.cross_entropy(rest(first(x.cpu()).cuda()), y), first)
    assert report, str(report)
    assert stream.equal(torch.cuda.get_rng_state())


@on_gpu
def test_check_gradients_is_as_precise_where_convolutions_use_tf32():
    model = nn.Sequential(nn.Conv2d(64, 64, 3), nn.GELU(), nn.Conv2d(64, 64, 3)).cuda()
    x = torch.randn(4, 64, 16, 16).cuda()
    report = check_gradients(lambda: model(x).square().mean(), model)
    assert report and report.precision < 3e-3, str(report)


@pytest.mark.parametrize(
    "setting",
    [
        "pass",
        "torch.backends.disable_global_flags()",
        "torch.set_float32_matmul_precision('medium')",
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'tf32'",
    ],
)
def test_check_gradients_turns_tf32_off_and_back_however_it_was_set(setting, tmp_path):
    cell = f"""
import torch
from torch.backends import cuda, cudnn, mkldnn
from autograd_pitfalls import check_gradients

def settings():
    found = [x.fp32_precision for x in (cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul)]
    for read in (torch.get_float32_matmul_precision, lambda: cudnn.allow_tf32):
        try: found.append(read())
        except RuntimeError: found.append("refused")
    return found

{setting}
before, during, weight = settings(), [], torch.ones(2, requires_grad=True)
assert check_gradients(lambda: during.extend(settings()) or weight.sin().sum(), weight)
assert settings() == before, (before, settings())
assert not {{"tf32", "bf16", True}} & set(during), during
assert "refused" in before or "refused" not in during, during
"""
    forked.run_cells([cell], tmp_path, os.environ)


class StandInGraph:
    def capture_begin(self):
        pass

    capture_end = replay = capture_begin


@pytest.mark.parametrize("ends", [True, False])
def test_a_capture_is_left_out_and_a_replay_ends_the_recording(ends, monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", StandInGraph)
    model, graph, data = mlp(), StandInGraph(), (torch.randn(8, 16), torch.randint(4, (8,)))
    optimizer = torch.optim.SGD(model.parameters())
    with diagnose() as report:
        graph.capture_begin()
        step(model, optimizer, *data)
        if ends:
            graph.capture_end()
        step(model, optimizer, *data)
        for _ in range(10):
            graph.replay()
            optimizer.step()
    assert report.checked.steps == ends and not report.findings
    assert ("from the first replay" in str(report)) == ends
    assert "inside of a CUDA graph" in str(report)
    with diagnose() as report:
        step(model, optimizer, *data)
    assert report.checked.steps == 1


@pytest.mark.parametrize("seen", [True, False])
def test_an_rnn_in_eval_mode_is_blamed_on_the_switch_if_that_was_seen(seen):
    def refuse(_):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")

    model = nn.ModuleList([nn.GRU(2, 2), nn.GRU(2, 2)])
    with diagnose() if seen else nullcontext():
        model[1].eval()
        with pytest.raises(RuntimeError), diagnose() as report:
            states, _ = model[0](model[1](torch.ones(3, 2))[0])
            states.register_hook(refuse)
            model.train()
            states.sum().backward()
    assert [finding.located for finding in report.findings] == [seen]
    line = "model[1].eval()" if seen else "states, _ = model[0](model[1](torch.ones(3, 2))[0])"
    assert blamed(report.findings) == [("rnn-in-eval-mode", line)]


@pytest.mark.parametrize("what", ["device-side assert triggered", "invalid argument"])
def test_only_a_failed_check_in_a_kernel_excuses_a_fault_of_ours(what, monkeypatch):
    def fail(*_):
        advice = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
        raise RuntimeError(f"CUDA error: {what}\n{advice}")

    monkeypatch.setattr(Flows, "measure", fail)
    with pytest.raises(RuntimeError, match=what), diagnose() as report:
        torch.ones((), requires_grad=True).exp().backward()
        fail()
    asserted = "triggered" in what
    assert ("Diagnose it on the CPU" in str(report)) == asserted
    assert ("fault in the diagnoser" in str(report)) != asserted
