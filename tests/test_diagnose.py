"""Whatever it finds, the diagnoser must not change the program."""

import contextlib
import copy
import gc
import os
import subprocess
import sys
import threading
import tracemalloc
import weakref

import pytest
import torch
from torch import nn
from torch.optim import optimizer as optimizer_hooks
from torch.testing import assert_close
from torch.utils import _pytree as pytree

from autograd_pitfalls import course, diagnose
from autograd_pitfalls.diagnosis import rules
from autograd_pitfalls.diagnosis.capture import recorder
from autograd_pitfalls.diagnosis.capture.watcher import Watcher


def train(steps=5, model=None):
    model = model or nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss = model(torch.randn(3, 4)).exp().mean()
        loss.backward()
        optimizer.step()
        loss.item()
    return model


def overwrite():
    y = torch.ones(2, requires_grad=True).exp()
    y += 1
    y.sum().backward()


def test_training_is_bit_identical_and_so_is_the_random_stream():
    torch.manual_seed(0)
    plain, after = train(), torch.rand(3)
    torch.manual_seed(0)
    with diagnose() as report:
        watched = train()
    assert_close((watched.state_dict(), torch.rand(3)), (plain.state_dict(), after), rtol=0, atol=0)
    assert repr(report).startswith("No findings in 5 backward passes.\n")


@pytest.mark.cpu_only  # not every CUDA kernel gives the same bits twice
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["train", "eval", "no_grad"])
def test_pytorchs_own_module_samples_are_bit_identical(mode):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_modules import module_db

    def run(info, sample):
        torch.manual_seed(0)
        made, given = copy.deepcopy((sample.constructor_input, sample.forward_input))
        module = info.module_cls(*made.args, **made.kwargs).train(mode == "train")
        with torch.set_grad_enabled(mode != "no_grad"):
            outputs = pytree.tree_leaves(module(*given.args, **given.kwargs))
        outputs = [t for t in outputs if isinstance(t, torch.Tensor)]
        if losses := [t.sum() for t in outputs if t.requires_grad]:
            sum(losses).backward()
        return outputs, [p.grad for p in module.parameters()], torch.get_rng_state()

    compared = 0
    for info in (i for i in module_db if mode != "eval" or i.train_and_eval_differ):
        options = {"device": "cpu", "dtype": torch.float32, "requires_grad": mode != "no_grad"}
        for sample in info.module_inputs_func(info, **options, training=mode == "train"):
            try:
                expected = run(info, sample)
            except (RuntimeError, TypeError):  # such as a sample that cannot be copied
                continue
            with diagnose() as report:
                actual = run(info, sample)
            assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, msg=info.name)
            nan_loss = report.passes and any(t.isnan().any() for t in actual[0])
            assert all(nan_loss and "NaN" in note for note in report.notes), info.name
            compared += 1
    assert compared > (50 if mode == "eval" else 700)  # the oldest torch has about 800 in all


def test_the_exception_is_the_same_with_the_diagnosis_as_a_note():
    with pytest.raises(RuntimeError) as plain:
        overwrite()
    with pytest.raises(RuntimeError) as watched, diagnose() as report:
        overwrite()
    assert str(watched.value) == str(plain.value)
    (note,) = watched.value.__notes__
    assert "> " in note and "y += 1" in note and "10_inplace_on_saved" in note
    assert report.findings[0].culprit == (__file__, overwrite.__code__.co_firstlineno + 2)


def test_an_unrelated_error_gets_no_finding_and_no_note():
    with pytest.raises(KeyError) as caught, diagnose() as report:
        raise KeyError("x")
    assert report.findings == [] and not hasattr(caught.value, "__notes__")


def test_when_it_cannot_tell_it_says_so():
    loss = torch.ones(2, requires_grad=True).exp().sum()
    loss.backward()
    with pytest.raises(RuntimeError), diagnose() as report:
        loss.backward()
    (finding,) = report.findings
    assert finding.kind == "unexplained" and finding.lesson == "06_backward_twice"


def test_consequences_are_folded_under_their_cause():
    with diagnose() as report:
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(4):
            model(torch.ones(2)).sum().backward()
            optimizer.zero_grad()
            optimizer.step()
    (finding,) = report.findings
    assert finding.kind == "zeroed-too-early"


def test_it_keeps_nothing_alive_even_while_it_runs(no_collector):
    train()  # the first optimizer's imports leave cycles of their own
    with diagnose():
        model = nn.Linear(4, 1)
        hidden = model(torch.ones(4)).exp()
        loss = hidden.sum() + hidden.detach().mean()
        loss.backward(retain_graph=True)
        watched = [weakref.ref(t) for t in (model, model.weight, hidden.untyped_storage(), loss)]
        del model, hidden, loss
        assert [ref() for ref in watched] == [None] * 4


@pytest.mark.parametrize("program", [train, overwrite])
def test_everything_is_put_back(program):
    def state():
        owners = [torch, torch.autograd, torch.utils, torch.autograd.Function, nn.Module]
        owners += [nn.Parameter, torch.optim.Optimizer, torch.autograd.function.BackwardCFunction]
        owners += [*torch.autograd.Function.__bases__, torch.utils.hooks.BackwardHook]
        owners += [nn.parallel.DistributedDataParallel, torch.autocast, os, subprocess.Popen]
        return (
            [dict(vars(owner)) for owner in owners],
            len(optimizer_hooks._global_optimizer_pre_hooks),
            len(nn.modules.module._global_parameter_registration_hooks),
            torch._C._len_torch_function_stack(),
            sys.gettrace(),
        )

    train()
    before = state()
    with contextlib.suppress(RuntimeError), diagnose():
        program()
    assert state() == before


@pytest.mark.parametrize(
    "part", ["any_call", "before_backward", "before_sample", "step", "flush", "a rule"]
)
def test_a_fault_in_the_diagnoser_does_not_break_the_run(monkeypatch, part):
    def broken(*_):
        return 1 / 0

    watchers = [*recorder.all_watchers(), type("Broken", (Watcher,), {part: broken})]
    monkeypatch.setattr(recorder, "all_watchers", lambda: watchers)
    if part == "a rule":
        rules.kinds()  # so that the real rules are registered first
        monkeypatch.setattr(rules, "_ON_RUNS", [*rules._ON_RUNS, broken])
    with diagnose() as report:
        train()
    assert report.passes == 5 and "ZeroDivisionError" in report.notes[0]


def test_another_thread_is_left_alone_and_the_report_says_so():
    with diagnose() as report:
        (thread := threading.Thread(target=train)).start()
        thread.join()
    assert report.findings == [] and "other threads" in report.notes[0]


def test_it_can_be_nested():
    with diagnose() as outer, diagnose() as inner, contextlib.suppress(RuntimeError):
        overwrite()
    assert outer.findings == inner.findings != []


def test_swapping_tensors_and_changing_the_default_device_still_work():
    with diagnose() as report:
        model = train()
        torch.utils.swap_tensors(model[0].bias, nn.Parameter(torch.zeros(8)))
        torch.set_default_device("meta")
        torch.set_default_device(None)
    assert not model[0].bias.any() and report.notes == []
    assert torch._C._len_torch_function_stack() == 0


def test_memory_does_not_grow_with_the_number_of_steps():
    sizes = []
    with diagnose():
        model = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        tracemalloc.start()
        for _ in range(2):
            for _ in range(300):
                optimizer.zero_grad()
                x = torch.randn(4, requires_grad=True)
                (model(x).sin() - model(x).detach()).square().sum().backward()
                optimizer.step()
            gc.collect()
            # The interpreter's own attribute cache takes thousands of steps to fill.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 300 * 20


def test_every_lesson_has_a_rule_and_every_rule_a_lesson():
    read = {kind.lesson for kind in rules.kinds()}
    lessons = {path.stem for path in course.paths()}
    assert {name for name in lessons if "01" <= name[:2] <= "25"} <= read <= lessons


def test_the_users_text_stays_text_in_html():
    with diagnose() as report, contextlib.suppress(RuntimeError):
        y = torch.ones(2, requires_grad=True).exp()
        y += len("<b>")
        y.sum().backward()
    assert "len(&quot;&lt;b&gt;&quot;)" in report._repr_html_()
