"""Each rule that a step shows is what the engine computes."""

import html
import math
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from autograd_pitfalls import replay
from autograd_pitfalls.graph import formulas
from autograd_pitfalls.graph import values as summaries
from autograd_pitfalls.pictures.step_words import words
from autograd_pitfalls.pictures.workings import working

aten = torch.ops.aten
M, ROW, COLUMN, SCALAR, CUBE = (2, 3), (3,), (2, 1), (), (2, 3, 4)
BROADCASTS = [(M, M), (M, ROW), (COLUMN, ROW), (SCALAR, M), (CUBE, (3, 1)), (SCALAR, SCALAR)]


def ints(*numbers):
    return torch.tensor(numbers)


def each(shapes, *functions):
    return [(function, sizes) for function in functions for sizes in shapes]


def one(*functions, shapes=(M, SCALAR)):
    return each([(shape,) for shape in shapes], *functions)


ANY_DTYPE = [
    *each(BROADCASTS, torch.add, torch.sub, torch.mul, torch.div),
    *each(BROADCASTS, lambda a, b: a.add(b, alpha=-2.5), lambda a, b: a.sub(b, alpha=3)),
    *each([(M, ROW)], lambda a, b: a.clone().mul_(b), lambda a, b: a.real * b),
    *one(lambda x: x * 3, lambda x: x / -4, lambda x: 2 / x, lambda x: 1 - x, lambda x: x * 2j),
    *one(lambda x: aten.add.Scalar(x, 2, 3), lambda x: aten.sub.Scalar(x, 2, 3)),
    *one(lambda x: aten.mul.Scalar(x, -2), lambda x: aten.div.Scalar(x, 3)),
    *one(lambda x: torch.rsub(x, 1, alpha=2), lambda x: x * x),
    *one(*(lambda x, n=n: x**n for n in (1, 2, 3, -1, 0.5, -1.5))),
    *one(torch.neg, torch.sqrt, torch.rsqrt, torch.exp, torch.log, torch.log1p, torch.abs),
    *one(torch.sin, torch.cos, torch.asin, torch.acos, torch.tanh, torch.sigmoid, torch.clone),
    *one(torch.sum, torch.mean, torch.linalg.vector_norm, lambda x: x.sum(-1), aten.alias),
    *(
        (lambda x, f=f, dim=dim, keep=keep: f(x, dim=dim, keepdim=keep), (CUBE,))
        for f in (torch.sum, torch.mean, torch.linalg.vector_norm)
        for dim in (0, -1, (0, 2), (-1, 1), None, ())
        for keep in (False, True)
    ),
    *each(BROADCASTS, lambda a, b: torch.where(a.real > 0, a, b)),
    *each([(ROW, ROW), (M, ROW), (M, (3, 4)), (CUBE, (2, 4, 2)), (CUBE, (4, 2))], torch.matmul),
    *each(
        [(bias, M, (3, 4)) for bias in ((4,), COLUMN, (2, 4), SCALAR)],
        torch.addmm,
        lambda *x: torch.addmm(*x, alpha=2, beta=-0.5),
    ),
    *one(
        lambda x: x.masked_fill(ints(1, 0, 0, 1).bool(), 2),
        lambda x: x.view(-1, 2),
        lambda x: aten._reshape_alias(x, (6, 4), (4, 1)),
        lambda x: x[:, :1].expand(5, 2, 3, 4),
        lambda x: x.transpose(-1, 0).reshape(-1),
        lambda x: x.permute(1, -1, 0),
        lambda x: x[0].t()[0].t(),
        lambda x: x[None, -1, 1:, ::2],
        lambda x: x[..., -3:-1],
        lambda x: x[ints(1, 1, 0)],
        lambda x: x[:, ints(2, -1), ints(0, 0)],
        lambda x: x[ints(0, 1), :, ints(3, 3)],
        lambda x: x[x.real > 0],
        lambda x: x[None].squeeze()[None].squeeze(0)[None].squeeze((0, 1)),
        lambda x: x[None].clone().squeeze_()[None].clone().squeeze_(0).unsqueeze(-1),
        lambda x: x[None].clone().squeeze_((0, 1)),
        lambda x: torch.cat(x.split(3, -1)[::-1], -1),
        lambda x: torch.cat(x.split([1, 2], 1)[::-1], 1),
        lambda x: torch.stack(x.unbind(-1), -2),
        lambda x: torch.cat([x, x.new_zeros(0), x.detach()[:1], x[1:]]),
        lambda x: x.to(torch.complex64 if x.is_complex() else torch.float32, copy=True),
        shapes=[CUBE],
    ),
]
REAL = [
    *one(torch.relu, F.softplus, lambda x: F.softplus(x, 2, 1), lambda x: F.leaky_relu(x, 0.2)),
    *one(lambda x: x.clamp(-0.5, 0.5), lambda x: x.clamp(min=0), lambda x: x.clamp(max=0.5)),
    *one(lambda x: x.clamp(0.5, -0.5), lambda x: x.clamp_min(0.5), lambda x: x.clamp_max(0)),
    *one(
        *(lambda x, f=f, d=d: f(x, d) for f in (F.softmax, F.log_softmax) for d in (0, -1)),
        shapes=[M],
    ),
    *each([(M, M)], aten.tanh_backward),
    *(
        case
        for how in ("mean", "sum", "none")
        for case in (
            (lambda a, b, how=how: F.mse_loss(a, b, reduction=how), (M, M)),
            (lambda x, how=how: F.cross_entropy(x, ints(2, 0), reduction=how), (M,)),
            (lambda x, how=how: F.nll_loss(x, ints(-100, 1), reduction=how), (M,)),
            (lambda x, how=how: F.nll_loss(x, ints(2, 1), ignore_index=1, reduction=how), (M,)),
            (lambda x, how=how: F.nll_loss(x, torch.tensor(1), reduction=how), (ROW,)),
        )
    ),
    *one(
        *(lambda x, p=p: F.embedding(ints([1, 0], [1, 1]), x, p) for p in (None, 0, -1)), shapes=[M]
    ),
]


def draw_inputs(shapes, dtype, edges):
    """With `edges`, numbers that fall on the limits, ties and zeros of the cases."""
    if edges:
        return [(torch.randint(-2, 3, shape) / 2).to(dtype).requires_grad_() for shape in shapes]
    return [(torch.rand(shape, dtype=dtype) * 1.8 - 0.9).requires_grad_() for shape in shapes]


def numbers(operand):
    if isinstance(operand, list):
        return [numbers(part) for part in operand]
    return operand and np.array(operand.numbers).reshape(operand.shape)


@pytest.fixture
def whole(monkeypatch):
    monkeypatch.setattr(summaries, "_SMALL", 1000)


def run(function, shapes, dtype, edges):
    output = function(*draw_inputs(shapes, dtype, edges))
    stepper = replay(output, gradient=torch.randn_like(output))
    assert stepper.error is None
    return stepper


def sent_by(stepper):
    for step in stepper.steps:
        for position, values in enumerate(step.outgoing):
            if values and stepper.recording.edges[step.node][position]:
                yield step, position, values


@pytest.mark.cpu_only  # the rules are the same on every device, and the mock lacks complex numbers
@pytest.mark.parametrize("edges", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@np.errstate(all="ignore")
def test_every_rule_gives_what_the_engine_sent(whole, dtype, edges):
    used = set()
    for seed, (function, shapes) in enumerate(ANY_DTYPE + REAL * (not dtype.is_complex)):
        torch.manual_seed(seed)
        for step, position, sent in sent_by(run(function, shapes, dtype, edges)):
            if formulas.rule(step.name, position) is None:
                continue
            work = working(step, position)
            if work is None and dtype.is_complex and not sent.finite:
                continue  # NumPy and PyTorch spread a complex infinity differently
            assert work and work.checked, f"case {seed}: {step}"
            exact = work.expression.evaluate({k: numbers(v) for k, v in work.operands.items()})
            exact = exact.sum(work.summed).reshape(sent.shape)
            exact = exact if "complex" in sent.dtype else exact.real
            tolerance = 1e-6 if step.name == "ToCopyBackward0" else 1e-11
            np.testing.assert_allclose(
                exact, numbers(sent), tolerance, tolerance, err_msg=step.name
            )
            used.add((step.name, position))
    if not dtype.is_complex:
        listed = {(name, n) for name, rules in formulas.RULES.items() for n in range(len(rules))}
        assert listed | {(name, 1) for name in formulas.FOR_EVERY_INPUT} <= used


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_a_large_tensor_gets_the_rule_that_a_small_one_was_checked_for(dtype, monkeypatch):
    for seed, (function, shapes) in enumerate(ANY_DTYPE + REAL * (not dtype.is_complex)):
        told = []
        for few in (1000, 0):
            monkeypatch.setattr(summaries, "_SMALL", few)
            torch.manual_seed(seed)
            try:
                stepper = run(function, shapes, dtype, edges=False)
            except RuntimeError:
                assert dtype == torch.bfloat16  # which has no complex twin
                continue
            works = [working(step, position) for step, position, _ in sent_by(stepper)]
            told.append([work and (work.expression.text, work.summed) for work in works])
            assert all(words(stepper.recording, n + 1) for n in range(len(stepper.steps)))
        assert told[:1] == told[1:], f"case {seed}"


def leaf(*values):
    return torch.tensor(values or (1.0, 2.0), requires_grad=True)


def told(stepper, name):
    number = next(n for n, step in enumerate(stepper.steps, 1) if step.name == name)
    text = re.sub(r"</?(code|mark|button)[^>]*>", "", words(stepper.recording, number))
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", text)).split())


@pytest.mark.parametrize(
    ("function", "name", "expected"),
    [
        (lambda x: x * leaf(3.0, 4.0), "MulBackward0", "gradient × other [1, 1] × [3, 4] = [3, 4]"),
        (lambda x: x**2, "PowBackward0", "gradient × 2 × self [1, 1] × 2 × [1, 2] = [2, 4]"),
        (lambda x: (-x[1]) ** 3, "PowBackward0", "gradient × 3 × self² 1 × 3 × (-2)² = 12"),
        (lambda x: 1 - x, "RsubBackward1", "−gradient −[1, 1] = [-1, -1]"),
        (lambda x: (x * x).sqrt(), "SqrtBackward0", "[1, 1] ÷ (2 × [1, 2]) = [0.5, 0.25]"),
        (
            lambda x: x.mean(),
            "MeanBackward0",
            "gradient ÷ 2, copied to every element gives [0.5, 0.5]",
        ),
        (
            lambda x: (x - 1).relu(),
            "ReluBackward0",
            "0 where result ≤ 0, else gradient result [0, 1]",
        ),
        (
            lambda x: x[0] * leaf(3.0, 4.0),
            "MulBackward0",
            "over dim 0, because this input was broadcast 7",
        ),
        (lambda x: x.exp()[0] * 0 + x, "AccumulateGrad", "and add up. [1, 1] + [0, 0] = [1, 1]"),
        (lambda x: x.half().float() * 1e-9, "ToCopyBackward0", "rounded to float16 [0, 0]"),
    ],
)
def test_a_step_shows_its_rule_with_the_numbers(function, name, expected):
    assert expected in told(replay(function(leaf()).sum()), name)


def test_a_sum_into_a_resized_leaf_is_not_called_a_broadcast():
    x = leaf(1.0)
    old_loss = x.sum()  # it keeps the AccumulateGrad alive
    x.data = torch.ones(3)
    text = told(replay((x * 2).sum()), "MulBackward0")
    assert "over dim 0, because its AccumulateGrad expects the old shape [6]" in text
    del old_loss


@pytest.mark.parametrize("has_grad", [False, True])
def test_a_leaf_frozen_after_the_forward_pass_is_not_said_to_take_the_gradient(has_grad):
    x = leaf()
    x.grad = torch.ones(2) if has_grad else None
    loss = (x * 3).sum()
    x.requires_grad_(False)
    assert "drops the gradient" in told(replay(loss), "AccumulateGrad")
    assert x.grad.tolist() == [1, 1] if has_grad else x.grad is None


def test_an_overflow_in_half_precision_is_shown_as_rounding():
    y = leaf().half() * 100
    text = told(replay(y, gradient=torch.full_like(y, 1000)), "MulBackward0")
    assert "= [1e+05, 1e+05] then rounded to float16 [inf, inf]" in text


def test_the_gradient_in_is_not_repeated_above_its_equation():
    x = leaf()
    assert (
        told(replay(x * 3, gradient=torch.tensor([5.0, 7.0])), "MulBackward0").count("[5, 7]") == 1
    )


def test_a_leaf_adds_the_new_gradient_to_the_old():
    x = leaf()
    assert "x.grad was None, and is now [2, 2]" in told(replay((x * 2).sum()), "AccumulateGrad")
    assert "old + new [2, 2] + [3, 3] = [5, 5]" in told(replay((x * 3).sum()), "AccumulateGrad")


def test_each_result_of_a_node_has_its_own_routes():
    a, b = leaf().unbind()
    text = told(replay(a * 2 + a * 3 + b * 7), "UnbindBackward0")
    assert "3 + 2 = 5" in text and "for result 1 7" in text


def test_large_tensors_are_shown_by_shape_and_norm():
    x, w = torch.ones(4, 25, requires_grad=True), torch.full((25,), 2.0, requires_grad=True)
    text = told(replay((x * w).sum()), "MulBackward0")
    assert "gradient × other other shape (25), norm 10 gives shape (4, 25), norm 20" in text
    assert "summed over dim 0, because this input was broadcast shape (25), norm 20" in text


@pytest.mark.parametrize("size", [2, 50])
def test_a_result_that_a_hook_changed_gets_no_rule(size):
    y = torch.ones(size, requires_grad=True).exp()
    y.grad_fn.register_hook(lambda sent, _: (-sent[0],))
    assert "×" not in told(replay(y.sum()), "ExpBackward0")


@pytest.mark.parametrize("size", [2, 50])
@pytest.mark.parametrize("factor", [-1, 10])
def test_routes_are_not_said_to_equal_what_a_hook_made_of_them(size, factor):
    x = torch.ones(size, requires_grad=True)
    x.register_hook(lambda grad: grad * factor)
    text = told(replay((x * 2 + x * 3).sum()), "AccumulateGrad")
    assert "=" not in text and ("changed it" in text) == (size == 2 or factor == 10)


@pytest.mark.parametrize("size", [2, 50])
def test_a_grad_that_a_hook_changed_is_not_called_a_sum(size):
    x = torch.ones(size, requires_grad=True)
    x.grad = torch.ones(size)
    x.register_post_accumulate_grad_hook(lambda x: x.grad.neg_() is None or None)
    assert "old + new" not in told(replay(x.sum()), "AccumulateGrad")


def test_a_packed_tensor_is_not_unpacked_for_its_rule():
    calls = []

    def block(x):
        calls.append(1)
        return x.exp()

    text = told(replay(checkpoint(block, leaf(), use_reentrant=False).sum()), "ExpBackward0")
    assert len(calls) == 2 and "×" not in text and "[2.718, 7.389]" in text


def test_a_custom_function_gets_no_rule_whatever_its_name():
    class Mul(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    for name in ("MulBackward", "NegBackward0"):
        Mul._backward_cls.__name__ = name
        stepper = replay(Mul.apply(torch.ones(50, requires_grad=True)).sum())
        assert stepper.steps[1].name == name and working(stepper.steps[1], 0) is None


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x**0,
        lambda x: x.lgamma(),
        lambda x: x.norm(p=3),
        lambda x: F.nll_loss(x, ints(0, 1), weight=torch.rand(30)),
        lambda x: F.embedding(ints(1, 1), x, scale_grad_by_freq=True),
    ],
)
def test_a_case_that_no_rule_covers_shows_only_the_gradients(function):
    output = function(torch.rand(2, 30, requires_grad=True))
    stepper = replay(output, gradient=torch.ones_like(output))
    assert 'class="rule"' not in words(stepper.recording, 1)
    assert "Gradient in" in words(stepper.recording, 1)


def test_a_rule_that_disagrees_with_the_engine_is_not_shown(monkeypatch):
    monkeypatch.setitem(formulas.RULES, "ExpBackward0", ("gradient / result",))
    assert "÷" not in told(replay(leaf().exp().sum()), "ExpBackward0")


def test_relu_passes_a_gradient_through_nan_as_its_rule_says():
    assert "gives [1, 0]" in told(replay(leaf(math.nan, -1.0).relu().sum()), "ReluBackward0")
