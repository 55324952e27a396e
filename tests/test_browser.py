"""A learner's afternoon with lesson 06, in real JupyterLab."""

import os

import pytest

LESSON = "06_backward_twice.ipynb"
REPAIRED = """
def accumulate(log_scale, offset, batches):
    losses = [(log_scale.exp() * x + offset - y).pow(2).sum() for x, y in batches]
    sum(losses).backward()
    return losses

task.check(accumulate)
"""


@pytest.fixture
def lesson(tmp_path):
    required = os.environ.get("AUTOGRAD_PITFALLS_REQUIRE_BROWSER")
    if not required:
        pytest.importorskip("playwright")
    import jupyterlab_driver as lab

    if not lab.BROWSER:
        (pytest.fail if required else pytest.skip)("no Chromium on PATH")
    with lab.server(tmp_path / "my work", tmp_path) as (address, token), lab.projector() as page:
        assert page.request.get(f"{address}/api/contents").status == 403
        page.goto(f"{address}/?token={token}")
        page.get_by_role("link", name="06 ").click(timeout=90_000)  # on the start page
        page.get_by_role("tab", name=LESSON).wait_for()
        yield lab.Notebook(page, address, token, LESSON)


def test_a_learner_predicts_steps_experiments_and_repairs(lesson):
    from playwright.sync_api import expect

    keyboard = lesson.page.keyboard
    lesson.run_all()

    question = lesson.cell("predict(")
    expect(question.locator(".cm-content")).to_be_hidden()
    question.get_by_role("button", name="A. ").click()
    expect(question).to_contain_text("Not A.")
    keyboard.press("Tab")
    keyboard.press("Tab")
    keyboard.press("Space")
    expect(question).to_contain_text("C is right.")

    stepper = lesson.cell("replay(morning_loss)")
    picture = stepper.locator(".pitfalls svg")
    expect(picture).not_to_contain_text("freed")
    stepper.get_by_role("button", name="Next").click()
    expect(stepper).to_contain_text("Step 1 of 7")
    stepper.get_by_role("slider").focus()
    keyboard.press("ArrowRight")
    expect(stepper).to_contain_text("Step 2 of 7")
    expect(picture).to_contain_text("freed")
    stepper.get_by_role("button", name="Previous").press("Enter")
    expect(picture).not_to_contain_text("freed")
    stepper.locator(".widget-play button").first.click()
    expect(stepper).to_contain_text("Step 3 of 7")
    size = stepper.locator(".pitfalls").bounding_box()
    assert size["height"] < 580 and size["x"] + size["width"] <= 1280
    expect(lesson.cell("replay(evening_loss)")).to_contain_text("a second time")

    controls = lesson.cell("what_if(")
    expect(controls.locator(".pitfalls")).to_contain_text("RuntimeError")
    controls.get_by_label("retain graph").select_option("True")
    expect(controls.locator(".pitfalls")).not_to_contain_text("RuntimeError")

    report = lesson.cell("%%diagnose")
    expect(report).to_contain_text("freed here")
    expect(report.get_by_alt_text("MulBackward0 marked")).to_be_visible()

    task = lesson.cell("task.check(")
    expect(task).to_contain_text("Not yet.")
    expect(task.get_by_text("Hint 2 of")).to_be_hidden()
    task.get_by_text("Hint 1 of").press("Space")
    expect(task.get_by_text("Hint 2 of")).to_be_visible()
    lesson.retype(task, REPAIRED)
    keyboard.press("Control+Enter")
    expect(task).to_contain_text("Solved.")

    # Not even a syntax error in the exercise stops Run All from reaching a later cell.
    lesson.retype(task, "def broken(:")
    lesson.command("notebook:insert-cell-below")
    lesson.retype(lesson.page.locator(".jp-Cell.jp-mod-active"), "print(6 * 7, 'reached')")
    lesson.run_all()
    expect(lesson.cell("reached")).to_contain_text("42 reached")
    expect(lesson.cell("def broken")).to_contain_text("SyntaxError")
