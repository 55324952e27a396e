"""The check of understanding: each right answer is what its program does."""

import re
import sys

import nbformat
import pytest
import torch

import outputs
from autograd_pitfalls import course, predict
from autograd_pitfalls.course import symptoms
from autograd_pitfalls.course.sealing import seal

CELLS = nbformat.read(course.CHECK, 4).cells
QUESTIONS = {
    found[1]: (found[2], after.source)
    for cell, after in zip(CELLS, CELLS[1:], strict=False)
    if (found := re.search(r"\((\d\d_\w+)\.ipynb\).*```python\n(.*)```", cell.source, re.DOTALL))
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lesson", QUESTIONS)
def test_the_right_answer_is_what_the_program_does(lesson, capsys, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    program, source = QUESTIONS[lesson]
    try:
        with torch.device("cpu"):
            exec(program, {"torch": torch, "nn": torch.nn})
        seen = f"`{capsys.readouterr().out.strip()}`"
    except RuntimeError as error:
        seen = "It raises an error"
        assert any(lesson in symptom.lessons for symptom in symptoms.matching(str(error)))
    finally:
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
    question = eval(seal(source), {"predict": predict})
    assert question.options[question.answer][0] == seen
    assert not question.veil, "the next question is no answer to this one"
    assert all(f"lesson {lesson[:2]}" in reply for _, reply in question.options.values())


def test_each_lesson_on_a_pitfall_has_a_question_under_its_part():
    taught = [x for x in course.lessons() if x.cause or not x.needs]
    assert list(QUESTIONS) == [lesson.name for lesson in taught]
    headings = [cell.source[3:] for cell in CELLS if cell.source.startswith("## ")]
    assert headings == list(dict.fromkeys(lesson.part for lesson in taught))


def test_its_stored_outputs_were_made_from_this_source():
    code = [cell for cell in CELLS if cell.cell_type == "code"]
    assert [cell.metadata.digest for cell in code] == list(map(outputs.digest, code))
