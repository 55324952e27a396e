import contextlib
import io
import json
import re
import subprocess
import sys
import threading
import weakref

import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from torch import nn
from torch.utils.checkpoint import checkpoint
from traitlets.config import Config

from autograd_pitfalls import course, diagnose, exercise, snapshot
from autograd_pitfalls.pictures import graphviz_process


def trial(square):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    square(x).sum().backward()
    return {"gradient": x.grad}


@pytest.fixture
def task():
    return exercise(
        trial,
        expected={"gradient": torch.tensor([2.0, 4.0])},
        hints=["First hint.", "Second hint."],
        solution="def square(x):\n    return x * x",
        tempting={"Half of it is cut.": "def square(x):\n    return x * x.detach()"},
    )


def test_any_right_fix_passes(task):
    assert task.check(lambda x: (2 * x.log()).exp()).passed


def test_a_wrong_gradient_is_shown_beside_the_expected_one(task):
    verdict = task.check(lambda x: x**3)
    assert not verdict.passed and verdict.reason is None
    assert "yours [3, 12], expected [2, 4]" in repr(verdict)


def test_a_tempting_fix_gets_its_reason_however_it_is_spelt(task):
    verdict = task.check_source("def mine(y):\n    z = y.clone().detach_()\n    return z.mul(y)")
    assert not verdict.passed and "Half of it is cut." in repr(verdict)
    assert task.check_source("def mine(y):\n    return y**2 / 2  # y.detach()").reason is None


def test_hints_come_one_at_a_time_and_the_solution_is_folded(task):
    verdict = task.check(torch.sin)
    html = verdict._repr_html_()
    assert html.index("Second hint.") < html.index("</details>") < html.index("return x * x")
    assert "<details open" not in html and "hint" not in repr(verdict)


@pytest.mark.parametrize("attempt", [lambda x: 1 / 0, lambda x: exit(), None])
def test_whatever_the_attempt_raises_goes_no_further(task, attempt):
    verdict = task.check(attempt)
    assert not verdict.passed and "Your code raised" in verdict._repr_html_()


@pytest.mark.parametrize("attempt", [lambda x: "<b>", lambda x: x.detach()])
def test_an_error_in_the_trial_is_not_said_to_be_the_attempts(task, attempt):
    html = task.check(attempt)._repr_html_()
    assert "After your code had returned" in html and "Your code raised" not in html


def test_a_late_pass_that_the_attempt_never_began_is_said_to_be_the_exercises():
    def rehearsed(square):
        trial(lambda x: x)
        return trial(square)

    expected = {"gradient": torch.tensor([2.0, 4.0])}
    solution = "def square(x):\n    return x * x"
    task = exercise(rehearsed, expected=expected, hints=[], solution=solution, tempting={})
    said = repr(task.check(lambda x: x * x.detach()))
    assert "backward pass 2" in said and "The passes are the exercise's own" in said


@pytest.mark.parametrize("seen", [None, "x", torch.ones(3), torch.full((2,), torch.nan), 2.0])
def test_a_result_of_the_wrong_kind_fails(seen):
    task = exercise(
        lambda value: {"g": value},
        expected={"g": torch.full((2,), 2.0)},
        hints=[],
        solution="",
        tempting={},
    )
    assert not task.check(seen).passed and task.check(torch.full((2,), 2.0001)).passed


def test_a_check_leaves_the_random_stream_and_grad_mode_alone(task):
    def careless(x):
        torch.set_grad_enabled(False)
        return x * torch.rand(2)

    torch.manual_seed(1)
    expected = torch.rand(3)
    torch.manual_seed(1)
    task.check(careless)
    assert torch.is_grad_enabled() and torch.equal(torch.rand(3), expected)


def said(verdict):
    assert not verdict.passed and repr(verdict).startswith("Not yet.")
    assert verdict.explanation and all(line in repr(verdict) for line in verdict.explanation)
    return "\n".join(verdict.explanation)


def plain(trial, solution="", **expected):
    return exercise(trial, expected=expected, hints=[], solution=solution, tempting={})


# What differs, in one value.


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (None, "is `None`"),
        ([0, 0, 0], "all zeros"),
        ([2, 4, 10], "twice as large"),
        ([0.5, 1, 2.5], "half of"),
        ([3, 6, 15], "3 times"),
        ([0.25, 0.5, 1.25], "1/4 of"),
        ([1.7, 3.4, 8.5], "1.7 times"),
        ([-1, -2, -5], "opposite sign"),
        ([2, 3, 6], "1 above"),
        ([1, 0, 0], "right in entry [0], but in entries [1] and [2] it is zero"),
        ([1, 2, 10], "right in entries [0] and [1], but in entry [2] it is twice"),
        ([1, torch.nan, 5], "NaN in entry [1]"),
        ([torch.inf] * 3, "is infinite"),
        ([1, 2], "shape (2), and the expected value has shape (3)"),
        ("many", "of type `str`"),
        ([4, 1, 6], "off in every entry, by up to 3"),
        ([5, 1, 2], "in another order"),
    ],
)
def test_a_wrong_value_is_described(seen, words):
    task = plain(lambda value: {"g": value}, g=torch.tensor([1.0, 2.0, 5.0]))
    assert words in said(task.check(torch.tensor(seen) if type(seen) is list else seen))


def test_one_number_is_not_called_a_multiple_of_another_unless_the_factor_is_whole():
    task = plain(lambda value: {"g": value}, g=14.0)
    assert said(task.check(8.0)) == "g: yours is 8, where the expected value is 14."
    assert "3 times" in said(task.check(42.0))


def test_the_imaginary_part_counts():
    task = plain(lambda value: {"g": value}, g=torch.tensor([1 + 2j], device="cpu"))
    assert said(task.check(torch.tensor([1 - 2j], device="cpu")))


# What differs, in the run.


def test_a_right_value_with_a_wrong_gradient_is_told_from_a_wrong_value(task):
    cut = said(task.check(lambda x: x * torch.tensor(x.tolist())))
    assert "forward value is right" in cut and "half of" in cut
    assert "1 in your graph, 2 in the solution's" in cut
    other = said(task.check(lambda x: 3 * x * x))
    assert "forward value itself" in other and "forward value is right" not in other


def fit(loop):
    slope, bias = (torch.tensor(value, requires_grad=True) for value in (1.0, 0.0))
    loop(slope, bias, torch.optim.SGD([slope, bias], lr=0.1))
    return {"slope": slope, "bias": bias}


def loop_source(order="zero back step", loss="(2 * slope + bias - 4) ** 2", first="pass"):
    lines = {
        "zero": "optimizer.zero_grad()",
        "back": f"({loss}).backward()",
        "step": "optimizer.step()",
        "hand": "bias.data.sub_(0.1 * bias.grad)",
    }
    body = "; ".join(lines[word] for word in order.split())
    return f"def loop(slope, bias, optimizer):\n  {first}\n  for _ in range(3): {body}"


# The first step closes the miss of -2 by half, and so does each later one.
HALVING = "(2 * slope + bias - 4) ** 2 / 2"


@pytest.mark.parametrize(
    ("change", "words", "absent"),
    [
        ({"order": "back step"}, "running sum, of backward passes 1 and 2", "last step's"),
        ({"order": "step zero back"}, "gets last step's gradient", "running sum"),
        ({"order": "zero step back"}, "comes before its pass", "last step's"),
        ({"order": "back zero step"}, "cleared after backward pass 1 filled it", "last step's"),
        ({"order": "zero back step step"}, "is last step's", "running sum"),
        ({"order": "zero back back step"}, "passes 1 and 2, added up", "running sum"),
        (
            {"order": "zero back"},
            "and the solution 3 backward passes and 3 optimizer steps",
            "emptied",
        ),
        ({"order": "zero"}, "No backward pass ran", "cut"),
        ({"loss": HALVING.replace("bias", "bias.item()")}, "a gradient to `bias`", "to `slope`"),
        ({"first": "optimizer.param_groups[0]['params'].pop()"}, "step holds `bias`", "cut"),
        (
            {"first": "optimizer.param_groups[0]['params'].pop()", "order": "zero back step hand"},
            "holds `bias`, though something else changes it",
            "no step applies",
        ),
        ({"first": "optimizer.param_groups[0]['lr'] = 0.05"}, "update is half of", "forward"),
        ({"first": "optimizer.param_groups[0]['lr'] = 0"}, "it has not moved", "forward"),
    ],
)
def test_a_fault_in_the_loop_is_named_from_evidence(change, words, absent):
    misses = 2 + 1 + 0.5
    task = plain(fit, loop_source(loss=HALVING), slope=1 + 0.2 * misses, bias=0.1 * misses)
    assert task.check_source(task.solution).passed
    text = said(task.check_source(loop_source(**{"loss": HALVING} | change)))
    assert words in text and absent not in text


def test_a_gradient_is_called_last_steps_only_if_it_equals_that():
    def trial(slopes):
        return {"gradient": slopes(torch.tensor(1.0, requires_grad=True))}

    source = "def slopes(x):\n    g = [torch.autograd.grad(n * x, x)[0] for n in (2, 7, 3)]\n"
    task = plain(trial, source + "    return g[2]", gradient=3.0)
    assert "last step's" in said(task.check_source(source + "    return g[1]"))
    assert "running sum" in said(task.check_source(source + "    return sum(g)"))
    assert "last step's" not in said(task.check_source(source + "    return g[0]"))


def test_a_gradient_without_a_graph_is_noticed():
    def trial(slope):
        x = torch.tensor(2.0, requires_grad=True)
        (x * slope(x)).backward()
        return {"gradient": x.grad}

    source = "def slope(x):\n    return torch.autograd.grad(x**3, x, create_graph={})[0]"
    task = plain(trial, source.format(True), gradient=36.0)
    assert "right value but no graph" in said(task.check_source(source.format(False)))


def test_the_variable_that_has_lost_its_graph_is_named():
    source = "def square(x):\n    other = x.{}()\n    return x * other"
    task = plain(trial, source.format("clone"), gradient=torch.tensor([2.0, 4.0]))
    text = said(task.check_source(source.format("detach")))
    assert "Your `other` ends up as a tensor with no graph" in text


@pytest.mark.parametrize(("other", "new"), [("x", False), ("x.detach().requires_grad_()", True)])
def test_a_leaf_is_called_new_only_if_the_attempt_made_it(other, new):
    source = "def square(x):\n    other = {}\n    return x * other * {}"
    task = plain(trial, source.format("x / 2", 2), gradient=torch.tensor([2.0, 4.0]))
    assert ("a new leaf" in said(task.check_source(source.format(other, 3)))) == new


def test_a_gradient_of_zero_is_not_blamed_on_clearing():
    task = plain(fit, loop_source(loss=HALVING), slope=1.7, bias=0.35)
    first = "slope.backward(); optimizer.zero_grad()"
    text = said(task.check_source(loop_source(loss="0 * (slope + bias)", first=first)))
    assert "cleared" not in text


def test_a_gradient_that_is_computed_and_not_stored_is_told_from_a_cut():
    def trial(differentiate):
        x, y = (torch.ones((), requires_grad=True) for _ in range(2))
        differentiate(3 * x * y, x, y)
        return {"`x.grad`": x.grad}

    source = "def differentiate(loss, x, y):\n    "
    task = plain(trial, source + "loss.backward()", **{"`x.grad`": 3.0})
    assert "not stored" in said(task.check_source(source + "torch.autograd.grad(loss, [x, y])"))
    assert "graph leads there" in said(task.check_source(source + "loss.backward(inputs=[y])"))


def test_a_gradient_that_is_scaled_to_zero_is_not_said_to_be_cleared():
    task = plain(fit, loop_source(loss=HALVING), slope=1.7, bias=0.35)
    source = loop_source(loss=HALVING).replace("optimizer.step", "bias.grad *= 0; optimizer.step")
    assert "or scaled to zero" in said(task.check_source(source))


def test_a_gradient_that_is_stored_by_hand_does_not_hide_the_real_fault():
    task = plain(fit, loop_source(loss=HALVING), slope=1.7, bias=0.35)
    by_hand = f"slope.grad, bias.grad = torch.autograd.grad({HALVING}, [slope, bias])"
    source = loop_source(loss=HALVING, first="optimizer.param_groups[0]['lr'] = 0.05")
    text = said(task.check_source(source.replace(f"({HALVING}).backward()", by_hand)))
    assert "not stored" not in text and "update is half of" in text


def test_a_pass_that_asks_for_another_gradient_is_not_called_right():
    def trial(slopes):
        x, y = (torch.tensor(value, requires_grad=True) for value in (2.0, 3.0))
        return {"sum": slopes(x, y)}

    source = "def slopes(x, y):\n    grad = torch.autograd.grad\n    return {}"
    both = "grad(x * y, x)[0] + grad(x * y, y)[0]"
    task = plain(trial, source.format(both), sum=5.0)
    right = "The passes themselves give the solution's gradients"
    assert right in said(task.check_source(source.format(both.replace("+", "-"))))
    assert right not in said(task.check_source(source.format(both.replace(", y)", ", x)"))))


def test_an_argument_that_never_had_a_graph_is_not_said_to_end_up_without_one():
    def trial(scaled):
        weight = torch.tensor(2.0, requires_grad=True)
        return {"y": scaled(torch.ones(()), weight)}

    task = plain(trial, "def scaled(x, weight):\n    x = x * weight\n    return x", y=2.0)
    assert "ends up" not in said(task.check(lambda x, weight: x + weight))


def test_a_clash_of_other_shapes_does_not_get_a_tempting_fixs_reason(task):
    source = "def square(x):\n    return x * torch.ones({})"
    task.tempting["Three is one too many."] = source.format(3)
    assert task.check_source(source.format("1 + 2")).reason == "Three is one too many."
    assert task.check_source(source.format(7)).reason is None


def halves(split):
    first = split([1, 2])
    return {"first": first, "second": split([3])}


@pytest.mark.parametrize(
    ("body", "same"),
    [
        ("return [*pair][1]", True),
        ("return pair[2]", False),  # on the exercise's other line
        ("return pair[1].conjugate()", False),  # with what the fix leaves out
    ],
)
def test_a_slip_that_only_reads_like_a_tempting_fixs_does_not_get_its_reason(body, same):
    source = "def split(pair):\n    {}".format
    task = plain(halves, source("return pair[-1].conjugate()"), first=2, second=3)
    task.tempting["There may be only one."] = source("return pair[1]")
    verdict = task.check_source(source(body))
    assert "IndexError: list index out of range" in repr(verdict)
    assert (verdict.reason is not None) == same


def test_no_reason_is_given_while_the_solution_itself_fails():
    task = plain(trial, "def square(x):\n    return x * x", gradient=torch.zeros(2))
    task.tempting["It is the other way."] = "def square(x):\n    return x**2"
    verdict = task.check_source(task.solution)
    assert "own solution fails too" in said(verdict) and verdict.reason is None


def caught(attempt):
    try:
        return {"result": attempt()}
    except Exception as error:
        return {"result": error}


def test_an_error_that_a_trial_returns_is_shown_with_its_message_and_line():
    verdict = plain(caught, result=2.0).check(lambda: {}["key"])
    assert said(verdict) == "result: yours raises `KeyError`, where no error is expected."
    assert re.search(r"in <lambda>: .*\nKeyError: 'key'\n", repr(verdict))


def test_an_error_that_is_expected_is_judged_by_its_class():
    task = plain(caught, result=LookupError("any wording"))
    assert task.check(lambda: {}["key"]).passed
    assert "raises nothing, where `LookupError` is" in said(task.check(lambda: None))
    assert "raises `ZeroDivisionError`, where `LookupError` is" in said(task.check(lambda: 1 / 0))


def test_values_that_differ_only_in_shape_do_not_read_the_same():
    verdict = plain(lambda value: {"g": value}, g=torch.ones(1, 2)).check(torch.ones(2))
    assert "yours shape (2)\n[1, 1], expected shape (1, 2)\n[1, 1]" in repr(verdict)


def loses_its_graph(x):
    squares = x * x
    return torch.tensor(squares.tolist())


def overwrites(x):
    grown = x.exp()
    grown += 1
    return grown


def patched(x):
    y = torch.zeros(3)
    y[:2] = x
    return y


def goes_back_twice(x):
    shared = x.exp()
    shared.sum().backward()
    return shared * 2


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (overwrites, ["overwritten after a node had saved it", "`ExpBackward0` saved"]),
        (goes_back_twice, ["in backward pass 2", "freed", "leads back to `shared`"]),
        (loses_its_graph, ["starts from, has no graph.", "still a graph behind your `squares`"]),
        (lambda x: None, ["is `None`", "Your code returned nothing"]),
        (lambda x: x * torch.ones(3), ["Two shapes do not fit."]),
        (lambda x: 1 / 0, ["before any backward pass"]),
        (lambda x: setattr(type("A", (), {"a": property()})(), "a", x), ["assigns to a property"]),
        (lambda x: (y := patched(x)).sum().backward() or y, ["the in-place step that it wraps"]),
    ],
)
def test_an_error_gets_a_plain_meaning(task, attempt, words):
    text = said(task.check(attempt))
    assert [word for word in words if word not in text] == []


def test_a_solution_that_no_longer_passes_is_not_held_up_as_right():
    task = plain(trial, "def square(x):\n    return x**3", gradient=torch.tensor([2.0, 4.0]))
    text = said(task.check(torch.sin))
    assert "own solution fails too" in text and "solution's" not in text


def test_a_change_without_effect_is_compared_with_the_lessons_starter(tmp_path, monkeypatch):
    starter = "def square(x):\n    return x * x.data\n\ntask.check(square)"
    cells = [{"cell_type": "code", "source": [s]} for s in ("exercise(hints=['Why?'])", starter)]
    (tmp_path / "lesson.ipynb").write_text(json.dumps({"cells": cells}))
    monkeypatch.setattr(course, "paths", lambda: [tmp_path / "lesson.ipynb"])

    def told(source, hint):
        task = exercise(
            trial,
            expected={"gradient": torch.tensor([2.0, 4.0])},
            hints=[hint],
            solution="def square(x):\n    return x * x",
            tempting={},
        )
        return "you started from" in said(task.check_source(f"def square(x):\n    return {source}"))

    assert told("x * x.detach()", "Why?")
    assert not told("x * x.data", "Why?") and not told("x**3", "Why?")
    assert not told("x * x.detach()", "Another exercise's hint.")


def test_a_long_run_is_judged_and_says_that_it_was_not_followed(task):
    def square(x):
        for _ in range(200):
            (x * x).sum().backward()
        return x * x

    assert "could not follow the whole run" in said(task.check(square))


# The picture.


def names_in(verdict):
    nodes = verdict.graph.snapshot.nodes
    return {info.name for node in nodes for info in (*node.results, node.leaf) if info}


def test_the_graph_has_the_learners_names_though_the_trial_calls_backward(task):
    def cube(x):
        squared = x * x
        return squared * x

    class Cube(nn.Module):
        def forward(self, x):
            squared = x * x
            return squared * x

    forward = Cube.forward
    of_module = plain(lambda kind: trial(kind()), gradient=torch.tensor([2.0, 4.0]))
    for verdict in (task.check(cube), of_module.check(Cube)):
        assert {"x", "squared"} <= names_in(verdict)
        assert verdict.graph.snapshot.blocked_at is None  # it was taken before the pass freed it
    folded = re.search(r"<details><summary[^>]*>Your graph.*?</details>", verdict._repr_html_())
    assert '<img src="data:image/svg+xml;base64,' in folded[0] and Cube.forward is forward


def test_the_graph_is_that_of_the_pass_which_failed(task):
    graph = task.check(goes_back_twice).graph
    assert "pass 2" in graph.moment
    assert graph.snapshot.nodes[graph.snapshot.blocked_at].name == "ExpBackward0"


def test_without_a_pass_the_graph_is_of_what_was_returned_or_there_is_none():
    task = plain(lambda f: {"y": f(torch.ones(2, requires_grad=True))}, y=torch.zeros(2))
    assert task.check(lambda x: x.tanh()).graph.snapshot.nodes[0].name == "TanhBackward0"
    html = task.check(lambda x: x.detach())._repr_html_()
    assert "no graph to draw" in html and "<img" not in html


def test_only_a_wrong_attempt_that_is_shown_pays_for_a_layout(task, monkeypatch):
    layouts, render = [], graphviz_process.render
    monkeypatch.setattr(graphviz_process, "render", lambda *a: layouts.append(a) or render(*a))
    assert "<img" not in task.check(lambda x: x * x)._repr_html_()
    wrong = task.check(torch.sin)
    assert not layouts
    assert "<img" in wrong._repr_html_() and layouts


def test_the_learners_text_stays_text():
    task = plain(lambda value: {"<label>": value}, **{"<label>": "x"})
    html = task.check("`<marquee>`")._repr_html_()
    assert "&lt;marquee&gt;" in html and "<marquee>" not in html and "<label>" not in html


# Watching changes nothing.


@pytest.mark.parametrize("ending", ["returns", "raises", "lacks an attribute"])
def test_a_verdict_keeps_nothing_alive(ending, no_collector):
    alive = []

    def trial(attempt):
        x = torch.ones(2, requires_grad=True)
        alive.append(weakref.ref(x))  # which any node of the graph would hold
        return {"y": [attempt(x, torch.optim.SGD([x], lr=0.1))]}

    def attempt(x, optimizer):
        y = x.exp().sum()
        y.backward(retain_graph=True)
        optimizer.step()
        return y if ending == "returns" else 1 / 0 if ending == "raises" else (y,).detach()

    torch.optim.SGD([torch.ones(1)])  # the first optimizer imports Dynamo, which keeps frames
    verdict = plain(trial, y=[]).check(attempt)
    assert said(verdict) and verdict.graph and alive[0]() is None


def test_what_an_attempt_drops_is_gone_at_once(no_collector):
    def trial(attempt):
        x = torch.ones(2, requires_grad=True)
        y, *dropped = attempt(x)
        return {"alive": [ref() is not None for ref in dropped], "bytes": snapshot(y).saved_bytes}

    def attempt(x):
        early, late = x + 1, x + 2
        y, first = (x.exp() + early).sum(), weakref.ref(early)
        y.backward()
        del early
        assert first() is None
        return y, first, weakref.ref(late)

    assert plain(trial, alive=[False, False], bytes=0).check(attempt).passed


def test_a_watched_parameter_can_still_be_swapped():
    def trial(attempt):
        x = nn.Parameter(torch.ones(2))
        (x * x).sum().backward()
        torch.optim.SGD([x], lr=0.1).step()
        attempt(x, nn.Parameter(torch.ones(3)))
        return {"size": len(x)}

    assert plain(trial, size=3).check(torch.utils.swap_tensors).passed


def test_an_old_accumulator_does_not_outlive_its_graph():
    def trial(attempt):
        x = nn.Parameter(torch.ones(2))
        attempt(x)
        x.data, x.grad = torch.ones(3), None
        (2 * x).sum().backward()
        return {"g": x.grad}

    assert plain(trial, g=torch.full((3,), 2.0)).check(lambda x: (x * x).sum().backward()).passed


def through_func(power):
    return lambda x: torch.func.vmap(torch.func.grad(lambda v: v ** (power + 1) / (power + 1)))(x)


def through_checkpoint(power):
    def square(x):
        return checkpoint(lambda one: one * x**power, torch.ones(2).requires_grad_(), **reentrant)

    reentrant = {"use_reentrant": True}
    return square


def through_compile(power):
    def square(x):
        (x**power).sum().backward()
        return 0 * x

    return torch.compile(square, backend="eager")


@pytest.mark.parametrize("make", [through_func, through_checkpoint, through_compile])
def test_transforms_checkpoints_and_compiled_code_are_judged_as_they_run(task, make):
    assert task.check(make(2)).passed
    text = said(task.check(make(3)))
    assert "gradient: yours is off in every entry, by up to 8" in text
    assert "No backward pass" not in text


def test_passes_inside_torch_func_are_not_reported_as_missing():
    solution = "def slope(x):\n    return torch.autograd.grad(x * x, x)[0]"
    task = plain(lambda f: {"g": f(torch.tensor(3.0, requires_grad=True))}, solution, g=6.0)
    text = said(task.check(torch.func.grad(lambda x: 2 * x * x)))
    assert text == "g: yours is twice as large as the expected value."


def test_a_pass_is_seen_whichever_thread_runs_it(task, device):
    threads = set()

    def cube(x):
        x.register_hook(lambda _: threads.add(threading.get_ident()))
        return x * x + x * x.detach() - (x * x).detach()

    assert "`x` gets a gradient that is 1.5 times the solution's" in said(task.check(cube))
    assert (threads == {threading.get_ident()}) == (device.type == "cpu")


def test_an_interrupt_leaves_nothing_patched(task):
    def interrupted(x):
        raise KeyboardInterrupt

    engine = torch.autograd._engine_run_backward
    with pytest.raises(KeyboardInterrupt):
        task.check(interrupted)
    assert torch.autograd._engine_run_backward is engine and sys.getprofile() is None
    assert not sys.modules[torch.optim.Optimizer.__module__]._global_optimizer_pre_hooks


def test_an_accelerators_own_random_stream_is_left_alone(task, device, monkeypatch):
    """With the CPU as the device, the accelerator is not so much as seeded."""
    backend, stream = getattr(torch, device.type), ["the notebook's"]
    if device.type == "cpu":
        backend = torch.xpu
    monkeypatch.setattr(backend, "manual_seed_all", lambda seed: stream.append(seed))
    monkeypatch.setattr(backend, "get_rng_state", lambda *_: stream[-1])
    monkeypatch.setattr(backend, "set_rng_state", lambda state, *_: stream.append(state))
    task.check(torch.sin)
    assert stream[-1] == "the notebook's" and (0 in stream) == (device.type != "cpu")


def test_a_diagnosis_sees_the_attempt_and_not_the_runs_that_explain_it(task):
    with diagnose() as report:
        task.check(overwrites)
    with diagnose() as alone, pytest.raises(RuntimeError):
        trial(overwrites)
    assert report.findings and str(report) == str(alone)


def test_an_exercise_does_not_import_the_diagnoser():
    program = """if True:
        import sys, autograd_pitfalls as pitfalls
        task = pitfalls.exercise(lambda f: {"y": f()}, expected={"y": 1}, hints=[], solution="",
                                 tempting={})
        print(task.check(lambda: 2)._repr_html_()[:4], *sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "widgets.exercises" in printed and "pitfalls.diagnosis" not in printed


# Which code is checked.

RIGHT, WRONG = "def {}(x):\n    return x * x\n", "def {}(x):\n    return x**3\n"
CLASS = "class {}:\n    def __new__(cls, x):\n        return x * x\n"
CHECK = "verdict = task.check({})\n"


@pytest.fixture
def run_cells(task, monkeypatch, tmp_path):
    def run(*cells):
        for cell in cells:
            with contextlib.redirect_stdout(io.StringIO()):
                shell.run_cell(cell).raise_error()
        return shell.user_ns["verdict"]

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell(
        user_ns={"task": task}, config=Config(HistoryManager={"enabled": False})
    )
    return run


@pytest.mark.parametrize(
    ("old", "new", "name", "slip"),
    [
        (RIGHT, WRONG, "square", "sqaure"),
        (RIGHT, RIGHT, "square", "Square"),
        (RIGHT, WRONG, "square", "my_fix"),
        (RIGHT, WRONG, "sqaure", "square"),
        (CLASS, CLASS, "Square", "Sqare"),
    ],
)
def test_a_misspelt_definition_is_not_solved_by_the_old_one(run_cells, old, new, name, slip):
    assert run_cells(old.format(name) + CHECK.format(name)).passed
    verdict = run_cells(new.format(slip) + CHECK.format(name))
    assert f"defines `{slip}`, but uses `{name}`" in said(verdict)
    assert "Solved" not in verdict._repr_html_() and verdict.reason is None


def test_nor_is_a_misspelt_helper(run_cells):
    fix = "def square(x):\n    return product(x)\n" + CHECK.format("square")
    assert run_cells(RIGHT.format("product") + fix).passed
    assert "`prodcut`" in said(run_cells(WRONG.format("prodcut") + fix))


@pytest.mark.parametrize(
    "cells",
    [
        [RIGHT.format("square"), CHECK.format("square")],
        [RIGHT.format("mine"), WRONG.format("square") + CHECK.format("mine")],
        [RIGHT.format("square2"), WRONG.format("square") + CHECK.format("square2")],
        [RIGHT.format("square"), WRONG.format("square_old") + CHECK.format("square")],
        [RIGHT.format("square"), "def show(a, b): pass\n" + CHECK.format("square")],
        [WRONG.format("squares") + RIGHT.format("square") + CHECK.format("square")],
        ["def square(x): return sqr(x)", RIGHT.format("sqr") + CHECK.format("square")],
        [
            RIGHT.format("square"),
            RIGHT.format("sqaure") + "square = sqaure\n" + CHECK.format("square"),
        ],
    ],
)
def test_a_fix_in_another_cell_and_helpers_beside_it_are_accepted(run_cells, cells):
    assert repr(run_cells(*cells)).startswith("Solved.")


def test_a_variable_that_has_gone_claims_no_storage(task):
    def square(x):
        passing = x + 1
        return (passing + 1) * x

    graph = task.check(square).graph.snapshot
    (gone,) = [t for node in graph.nodes for t in node.results if t.variable == "passing"]
    assert gone.shape == (2,) and gone.storages == ()
