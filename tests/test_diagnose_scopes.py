"""How a failure is classified, and what a node's origin knows of what was open."""

import inspect
import threading

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from autograd_pitfalls import diagnose
from autograd_pitfalls.course import symptoms
from autograd_pitfalls.diagnosis.capture import scopes
from autograd_pitfalls.diagnosis.capture.history import origin
from autograd_pitfalls.diagnosis.facts import Failure
from autograd_pitfalls.diagnosis.session import watching

pytestmark = pytest.mark.cpu_only


def line_of(function, mark):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if line.rstrip().endswith(f"# {mark}"))


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


def freed(w):
    hidden = w.exp()
    hidden.sum().backward()  # guilty
    return hidden


def freed_function(w):
    hidden = Square.apply(w)
    hidden.sum().backward()  # guilty
    return hidden


def modified(w):
    hidden = w.exp()
    hidden += 1  # guilty
    return hidden


def modified_index(w):
    index = torch.tensor([0, 1])
    hidden = w[index]
    index += 1  # guilty
    return hidden


def resized(w):
    old = w * 2
    w.data = torch.ones(5)  # guilty
    return w * 3 + old.detach().sum()


def resized_after_a_pass(w):
    w.sum().backward()
    w.data = torch.ones(5)  # guilty
    return w * 3


SPOILED = {
    freed: ("freed", "backward-twice"),
    freed_function: ("freed", "backward-twice"),
    modified: ("modified", "modified-in-place"),
    modified_index: ("modified", "modified-in-place"),
    resized: ("resized", "resized-parameter"),
    resized_after_a_pass: ("resized", "resized-parameter"),
}


def run(program, last_step=lambda hidden: hidden):
    with watching() as recorder, pytest.raises(Exception) as caught, diagnose() as report:
        last_step(program(nn.Parameter(torch.ones(3)))).sum().backward()
    return report, {failure.cause for failure in recorder.run.all(Failure)}, caught.value


@pytest.mark.parametrize("reworded", [False, True])
@pytest.mark.parametrize("program", SPOILED)
def test_the_graphs_state_explains_an_error_whatever_the_table_knows(
    program, reworded, monkeypatch
):
    if reworded:
        three = {"freed", "modified", "invalid-gradient"}
        others = [symptom for symptom in symptoms.SYMPTOMS if three.isdisjoint(symptom.phrases)]
        monkeypatch.setattr(symptoms, "SYMPTOMS", others)
    report, causes, error = run(program)
    assert not reworded or symptoms.cause(str(error)) is None
    (finding,), (cause, kind) = report.findings, SPOILED[program]
    assert (finding.kind, finding.culprit.line) == (kind, line_of(program, "guilty"))
    assert report.explains_error and causes == {cause}


def hook_raising(error):
    def last_step(hidden):
        def hook(_):
            raise error("expected 3 values, and got 5")

        (result := hidden * 1).register_hook(hook)
        return result

    return last_step


def wrong_dtype_from_a_hook(hidden):
    (result := hidden * 1).register_hook(lambda grad: grad.double())
    return result


class Misfit(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad.new_ones(3, 7)


@pytest.mark.parametrize(
    ("last_step", "cause"),
    [
        (hook_raising(ValueError), None),
        (hook_raising(RuntimeError), None),
        (wrong_dtype_from_a_hook, None),
        (lambda hidden: hidden.igamma(hidden.detach().clone()), "no-derivative"),
        (Misfit.apply, "invalid-gradient"),
    ],
)
@pytest.mark.parametrize("program", [freed, modified, resized])
def test_a_spoiled_node_that_the_pass_never_reached_is_not_blamed(program, last_step, cause):
    report, causes, _ = run(program, last_step)
    assert causes == {cause}
    assert SPOILED[program][1] not in [finding.kind for finding in report.findings if finding.fatal]


class Block(nn.Module):
    def __init__(self, overwrite=False):
        super().__init__()
        self.mlp, self.overwrite = nn.Linear(2, 2), overwrite

    def forward(self, x):
        hidden = self.mlp(x).tanh()  # shared
        return hidden.mul_(2) if self.overwrite else hidden


def test_an_origin_names_the_innermost_module():
    with watching() as recorder:
        block, x = Block(), torch.ones(1, 2)
        outer, inner = block(x), block.mlp(x)
        modules = [origin(t.grad_fn).scope.module for t in (outer, inner, outer + inner)]
    assert modules == [recorder.history.module(block), recorder.history.module(block.mlp), None]


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_is_open_in_both_runs_and_closes_on_an_error(reentrant):
    seen = []

    def block(x, fail=False):
        seen.append(scopes.now.scope.checkpoint.line)
        return x.exp() if not fail else 1 / 0

    def program():
        w = torch.ones(2, requires_grad=True)
        checkpoint(block, w, use_reentrant=reentrant).sum().backward()  # opened
        assert seen == [line_of(program, "opened")] * 2
        with pytest.raises(ZeroDivisionError):
            checkpoint(block, w, True, use_reentrant=reentrant)
        assert origin(w.exp().grad_fn).scope.checkpoint is None

    with watching():
        program()


def test_what_one_thread_has_open_is_closed_on_the_others():
    seen = []

    def block(x):
        thread = threading.Thread(target=lambda: seen.append(scopes.now.scope.checkpoint))
        thread.start()
        thread.join()
        return x.exp()

    with watching():
        result = checkpoint(block, torch.ones(2, requires_grad=True), use_reentrant=False)
    assert origin(result.grad_fn).scope.checkpoint and seen == [None]


def test_an_origin_knows_its_compiled_call_which_closes_on_an_error():
    def program():
        compiled = torch.compile(lambda x, i: x.exp()[i], backend="aot_eager")  # compiled
        w = torch.ones(2, requires_grad=True)
        result = compiled(w, torch.tensor([0]))  # called
        region = origin(result.grad_fn).scope.compiled
        assert [site.line for site in region] == [line_of(program, m) for m in region._fields]
        with pytest.raises(IndexError):
            compiled(w, torch.tensor([9]))
        assert origin(w.exp().grad_fn).scope.compiled is None
        return compiled, w

    with watching():
        compiled, w = program()
    compiled(w, torch.tensor([0]))


@pytest.mark.parametrize(
    ("before", "role"), [(2, "saved here (node in blocks.2)"), (0, "saved here")]
)
def test_a_report_names_the_module_only_where_one_line_serves_several(before, role):
    with pytest.raises(RuntimeError), diagnose() as report:
        blocks = nn.Sequential(*(Block(n == before) for n in range(2 * before + 1)))
        blocks(torch.ones(1, 2)).sum().backward()
    assert (__file__, line_of(Block, "shared"), role) in report.findings[0].related


@pytest.mark.parametrize("call", ["zero_grad", "step", "clip"])
def test_the_programs_own_mode_ends_with_its_block(call):
    default = torch.zeros(1).device
    with diagnose() as report:
        body, head = nn.Linear(2, 2), nn.Linear(2, 1)
        optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
        with torch.device("meta"):
            getattr(optimizer, call, lambda: nn.utils.clip_grad_norm_([], 1))()
        assert torch.zeros(1).device == default
        for _ in range(4):
            optimizer.zero_grad()
            head(body(torch.ones(2)).detach()).sum().backward()
            optimizer.step()
    assert [finding.kind for finding in report.findings] == ["cut-graph"]


def test_a_pass_that_fails_counts_parameters_that_no_optimizer_holds():
    with pytest.raises(RuntimeError), diagnose() as report:
        weight, offset = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))
        torch.optim.SGD([weight], lr=0.1)
        (weight.exp().add_(1) + offset).sum().backward()
    assert (report.checked.trainable, report.checked.with_gradient) == (2, 1)
