"""In a real browser: a learner's two days with lesson 06, and the controls in a bare page."""

import os
import re

import pytest
import torch

from autograd_pitfalls import predict, replay

LESSON = "06_backward_twice.ipynb"
REPAIRED = """
def accumulate(log_scale, offset, batches):
    losses = [(log_scale.exp() * x + offset - y).pow(2).sum() for x, y in batches]
    sum(losses).backward()
    return losses

task.check(accumulate)
"""
REQUIRED = os.environ.get("AUTOGRAD_PITFALLS_REQUIRE_BROWSER")
if not REQUIRED:
    pytest.importorskip("playwright")

from playwright.sync_api import expect  # noqa: E402

import jupyterlab_driver as lab  # noqa: E402


@pytest.fixture
def page():
    if not lab.BROWSER:
        (pytest.fail if REQUIRED else pytest.skip)("no Chromium on PATH")
    with lab.projector() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
    assert [stack for stack in errors if "/static/" not in stack] == []  # JupyterLab's own


def button(within, name):
    return within.get_by_role("button", name=name)


def test_a_learner_works_through_a_lesson_and_comes_back_the_next_day(page, tmp_path):
    with lab.server(tmp_path / "my work", tmp_path) as (address, token):
        assert page.request.get(f"{address}/api/contents").status == 403
        page.goto(f"{address}/?token={token}")
        page.get_by_role("link", name="06 ").click(timeout=90_000)  # on the start page
        page.get_by_role("tab", name=LESSON).wait_for()
        lesson = lab.Notebook(page, address, token, LESSON)
        lesson.run_all()
        for work in (answer, step, experiment, repair):
            work(lesson)
        lesson.command("docmanager:save")
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        sleeps(lesson)

    with lab.server(tmp_path / "my work", tmp_path) as (address, token):
        page.goto(f"{address}/?token={token}")
        expect(page.get_by_role("row", name="06 ")).to_contain_text("solved")
        come_back(lab.Notebook(page, address, token, LESSON))


def presses_keys_in(lesson, control):
    """Each of these is a command in JupyterLab: delete, make Markdown, cut, insert, merge."""
    before = lesson.sources()
    control.focus()
    for key in ["d", "d", "m", "x", "a", "Shift+M", "Alt+Enter"]:
        lesson.page.keyboard.press(key)
    lesson.page.wait_for_timeout(300)  # JupyterLab runs a command a moment after its key
    assert lesson.sources() == before


def answer(lesson):
    keyboard = lesson.page.keyboard
    assert not any("answer=" in source for _, source in lesson.sources())
    question = lesson.run("predict(")
    proof = question.locator("xpath=following-sibling::*[1]")
    lesson.in_view(button(question, "C. "))
    expect(proof).to_have_css("filter", re.compile("blur"))
    expect(proof.locator(".jp-OutputArea")).to_have_css("opacity", "0")
    button(question, "A. ").click()
    expect(question.get_by_role("status")).to_contain_text("Not A.")
    expect(proof).to_have_css("filter", "none")
    for key in ("Tab", "Tab", "Space"):
        keyboard.press(key)
    expect(question.get_by_role("status")).to_contain_text("C is right.")
    presses_keys_in(lesson, button(question, "C. "))

    count = question.locator(".jp-OutputPrompt").inner_text()
    keyboard.press("Shift+Enter")
    expect(question.locator(".jp-OutputPrompt")).not_to_have_text(count)
    expect(question.get_by_role("status")).to_contain_text("C is right.")


def step(lesson):
    stepper = lesson.run("replay(morning_loss)")
    picture = stepper.locator(".picture svg")
    for part in (button(stepper, "Next"), picture):
        lesson.in_view(part)
    expect(picture).not_to_contain_text("freed")
    button(stepper, "Next").click()
    expect(stepper.locator(".counter")).to_have_text("Step 1 of 7")
    lesson.page.keyboard.press("ArrowRight")
    expect(picture).to_contain_text("freed")
    button(stepper, "Previous").press("Enter")
    expect(picture).not_to_contain_text("freed")
    presses_keys_in(lesson, stepper.get_by_role("slider"))
    expect(lesson.cell("replay(rent_loss)").get_by_role("status")).to_contain_text("a second time")


def experiment(lesson):
    controls = lesson.run("what_if(")
    menu, result = controls.get_by_label("retain graph"), controls.locator(".pitfalls-result")
    lesson.in_view(menu)
    expect(result).to_contain_text("RuntimeError")
    expect(controls.get_by_text("need a kernel")).to_be_hidden()
    menu.select_option("True")
    expect(result).not_to_contain_text("RuntimeError")
    expect(controls.locator("[kind=what-if]")).not_to_contain_text("RuntimeError")
    presses_keys_in(lesson, menu)


def repair(lesson):
    report = lesson.cell("%%diagnose")
    expect(report).to_contain_text("freed here")
    expect(report.get_by_alt_text("TanhBackward0 marked")).to_be_visible()

    task = lesson.cell("task.check(")
    expect(task).to_contain_text("Not yet.")
    expect(task.get_by_text("Hint 2 of")).to_be_hidden()
    task.get_by_text("Hint 1 of").press("Space")
    expect(task.get_by_text("Hint 2 of")).to_be_visible()
    presses_keys_in(lesson, task.get_by_text("Hint 1 of"))
    lesson.retype(task, REPAIRED)
    lesson.page.keyboard.press("Control+Enter")
    expect(task).to_contain_text("Lesson 06 is noted")


def sleeps(lesson):
    controls = lesson.cell("what_if(")
    expect(controls.get_by_text(re.compile("retain graph: True.*Run All Cells"))).to_be_visible()
    expect(controls.get_by_text("gets through").last).to_be_visible()
    expect(controls.get_by_label("retain graph")).to_be_hidden()
    expect(controls.get_by_text(re.compile("Loading widget|model not found"))).to_be_hidden()


def come_back(lesson):
    sleeps(lesson)
    lesson.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    question = lesson.cell("predict(")
    button(question, "B. ").click()
    expect(question.get_by_role("status")).to_contain_text("Not B.")
    stepper = lesson.cell("replay(morning_loss)")
    button(stepper, "Next").click()
    expect(stepper.locator(".counter")).to_have_text("Step 1 of 7")

    lesson.page.evaluate(
        "jupyterapp.shell.currentWidget.sessionContext.changeKernel({name: 'python3'}).then(_ => 0)"
    )
    expect(lesson.run("task = exercise(")).to_contain_text("comes from a cell above")
    task = lesson.run("task.check(")
    expect(task).to_contain_text("task comes from a cell above")

    # Not even a syntax error in the exercise stops Run All from reaching a later cell.
    lesson.retype(task, "def broken(:")
    lesson.command("notebook:insert-cell-below")
    lesson.retype(lesson.page.locator(".jp-Cell.jp-mod-active"), "print(6 * 7, 'reached')")
    lesson.run_all()
    expect(lesson.cell("reached")).to_contain_text("42 reached")
    expect(lesson.cell("def broken")).to_contain_text("SyntaxError")
    expect(lesson.cell("what_if(").get_by_label("retain graph")).to_be_visible()


def test_a_question_veils_the_next_cells_unless_they_are_no_answer_to_it(page, tmp_path):
    questions = (predict("?", {"a": "A.", "b": "B."}, answer="A", veil=v) for v in (False, True))
    html = "".join(f'<div class="jp-Cell">{q._repr_html_()}</div>' for q in questions)
    (tmp_path / "page.html").write_text(f'{html}<div class="jp-Cell">answer</div>', "utf-8")
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator(".jp-Cell").nth(2)).to_have_css("filter", re.compile("blur"))
    expect(page.locator(".jp-Cell").nth(1)).to_have_css("filter", "none")
    expect(button(page, "Skip the question")).to_have_count(1)


def test_the_controls_work_in_a_bare_file_and_keep_users_text_as_text(page, tmp_path):
    name = "</script><b id=mine>"
    x = y = torch.ones(2, requires_grad=True)
    for _ in range(20):
        y = y.tanh()
    stepper = replay(y.sum(), {name: x})
    question = predict(name, {name: name, "no": "No."}, answer="A")
    html = stepper._repr_mimebundle_()["text/html"] + question._repr_html_()
    (tmp_path / "page.html").write_text(f"<!doctype html><meta charset=utf-8>{html}", "utf-8")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 400, "height": 720})
    page.clock.install()
    page.goto((tmp_path / "page.html").as_uri())

    places = set()
    for number, step in enumerate(stepper.steps, 1):
        button(page, "Next").click()
        expect(page.locator(".counter")).to_have_text(f"Step {number} of 22")
        expect(page.locator(".words")).to_contain_text(step.name)
        expect(page.locator('.picture rect[stroke-width="4"]')).to_be_in_viewport(ratio=0.9)
        places.add(button(page, "Next").bounding_box()["y"])
    assert len(places) == 1 and page.evaluate("document.documentElement.scrollWidth") <= 400
    expect(page.locator(".words")).to_contain_text(name)

    button(page, "Play").click()
    page.clock.run_for(60_000)
    expect(page.locator(".counter")).to_have_text("Step 22 of 22")
    button(page, "Play").press("Home")
    expect(page.locator(".counter")).to_have_text("Step 0 of 22")

    button(page, "A. ").click()
    page.reload()
    expect(page.get_by_role("status").last).to_have_text(f"A is right. {name}")
    assert page.locator("#mine").count() == 0
    assert {url.partition(":")[0] for url in requests} <= {"file", "blob", "data"}
