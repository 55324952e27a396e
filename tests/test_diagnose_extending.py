"""Errors, compiled code and several processes. Whole programs are in tests/cases."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.func import grad, jvp, vmap

from autograd_pitfalls import diagnose
from autograd_pitfalls.course import symptoms


class Bare(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x * 2

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass


def stepped(optimizer, sparse):
    table = nn.Embedding(4, 2, sparse=sparse)
    table(torch.tensor([1])).sum().backward()
    optimizer(table.parameters()).step()


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("cause", "program"),
    [
        ("non-scalar", lambda w: (w * 2).backward()),
        ("complex-loss", lambda w: (w * 1j).sum().backward()),
        ("float-loss", lambda w: w.sum().item().backward()),
        ("grad-is-none", lambda w: w.grad.zero_()),
        ("hook-without-graph", lambda w: w.detach().register_hook(print)),
        ("resize", lambda w: w.resize_(4)),
        ("function-rule", lambda w: vmap(Bare.apply)(w)),
        ("function-rule", lambda w: jvp(Bare.apply, (w,), (w,))),
        ("no-forward-derivative", lambda w: jvp(lambda x: x.igamma(x), (w,), (w,))),
        ("transform-write", lambda w: grad(w.detach().add_)(w)),
        ("transform", lambda w: vmap(lambda x: x[x > 0])(w[None])),
        ("sparse-gradient", lambda w: stepped(torch.optim.RMSprop, sparse=True)),
        ("dense-gradient", lambda w: stepped(torch.optim.SparseAdam, sparse=False)),
    ],
)
def test_the_table_knows_the_installed_torchs_own_words(cause, program):
    with pytest.raises((RuntimeError, AttributeError)) as caught:
        program(torch.ones(3, requires_grad=True))
    assert symptoms.cause(str(caught.value)) == cause


def test_a_complex_loss_is_not_told_to_take_a_mean():
    text = "grad can be implicitly created only for real scalar outputs but got torch.complex64"
    (symptom,) = symptoms.matching(text)
    assert "complex" in symptom.meaning and "mean()" not in symptom.meaning


def test_an_error_is_known_after_grep_has_coloured_it():
    assert symptoms.cause("and does not have a \x1b[01;31m\x1b[Kgrad\x1b[m\x1b[K_fn") == "no-graph"


def doubled(x):
    return 2 * x


@pytest.mark.cpu_only
def test_only_compiled_regions_that_ran_are_named_though_compiled_before():
    before = torch.compile(doubled, backend="eager")
    before(torch.ones(2))
    with diagnose() as report:
        torch.compile(nn.Linear(2, 2), backend="eager")
        before(torch.ones(2))
    named = [note for note in report.notes if "it is compiled" in note]
    assert len(named) == 1 and "`doubled`" in named[0]


@pytest.mark.cpu_only
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_attention_can_be_scripted_while_watched_and_is_named_as_unseen():
    layer, x = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), torch.randn(3, 2, 4)
    with diagnose() as report:
        result = torch.jit.script(layer)(x)
    torch.testing.assert_close(result, layer(x))
    assert any("`TransformerEncoderLayer`" in note for note in report.notes)


FIRST_COMPILE = """
import torch
from autograd_pitfalls import diagnose

with diagnose():
    torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
from torch._dynamo.mutation_guard import GenerationTracker

assert GenerationTracker.check(torch.nn.Identity())
"""


@pytest.mark.cpu_only
def test_dynamo_still_tags_new_modules_after_a_first_compile_that_was_watched():
    subprocess.run([sys.executable, "-c", FIRST_COMPILE], check=True)


@pytest.mark.cpu_only
def test_the_compilers_own_passes_and_functions_are_not_taken_for_the_programs():
    def road(x, rise):
        return (rise * x.tanh()).sum()

    x, rise = torch.ones(3, requires_grad=True), nn.Parameter(torch.ones(3))
    with pytest.raises(RuntimeError, match="double backward"), diagnose() as report:
        height = torch.compile(road, backend="aot_eager")(x, rise)
        torch.autograd.grad(height, x, create_graph=True)[0].sum().backward()
    assert [finding.kind for finding in report.findings] == ["compiled-backward"]
    assert "differentiated" in report.findings[0].message and report.checked.passes == 2
