import threading

import pytest
import torch

from autograd_pitfalls import draw, exercise, predict, setup, what_if


def test_each_option_of_a_prediction_gets_its_own_reply():
    question = predict("Is `a<b`?", {"yes": "Because <this>.", "no": "Because that."}, answer="B")
    _, first, second, feedback, _ = question.widget.children
    assert feedback.value == "" and "Because" not in repr(question)
    first.click()
    assert "Not A." in feedback.value and "Because &lt;this&gt;." in feedback.value
    second.click()
    assert "B is right." in feedback.value and "Because that." in feedback.value
    assert "<code>a&lt;b</code>" in question.static()["text/html"]


@pytest.mark.parametrize(
    ("options", "answer", "message"),
    [({"a": "x"}, "A", "two options"), ({"a": "x", "b": "y"}, "C", "letters A, B")],
)
def test_a_malformed_prediction_is_refused(options, answer, message):
    with pytest.raises(ValueError, match=message):
        predict("?", options, answer=answer)


def test_what_if_reruns_on_the_lessons_device_from_any_thread():
    setup("lazy")
    controls = what_if(lambda size: f"{size} on {torch.ones(size).device}", size=[1, 2])
    (menu,), view = controls.widget.children[0].children, controls.widget.children[1]
    thread = threading.Thread(target=setattr, args=(menu, "label", "2"))
    thread.start()
    thread.join()
    assert "2 on lazy:0" in view.value and "1 on lazy:0" in repr(controls)


def test_what_if_shows_pictures_caught_errors_and_its_own_failure():
    def experiment(divisor):
        return [f"{1 / divisor}", KeyError("caught"), draw(torch.ones(1))]

    controls = what_if(experiment, divisor=[2, 0])
    view = controls.widget.children[1]
    assert all(part in view.value for part in ("0.5", "KeyError", "<img"))
    controls.widget.children[0].children[0].label = "0"
    assert "ZeroDivisionError" in view.value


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


@pytest.mark.parametrize("attempt", [lambda x: 1 / 0, lambda x: exit(), None, lambda x: "<b>"])
def test_whatever_the_attempt_raises_goes_no_further(task, attempt):
    verdict = task.check(attempt)
    assert not verdict.passed and "Your code raised" in verdict._repr_html_()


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
