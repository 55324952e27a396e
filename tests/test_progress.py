"""The start page, `list`, and the progress that they show."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import nbformat
import pytest

from autograd_pitfalls import cli, course
from autograd_pitfalls.course import pace, progress

RELEASED = Path(__file__).parent / "released" / "my-lessons-843bd78.tar.xz"
START, LESSON = "START_HERE.ipynb", "06_backward_twice.ipynb"


@pytest.fixture
def folder(tmp_path):
    lab(tmp_path / "my lessons")
    return tmp_path / "my lessons"


@pytest.fixture
def released(tmp_path):
    """A folder as the release made it."""
    with tarfile.open(RELEASED) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return tmp_path


def lab(folder, *options):
    assert cli.main(["lab", str(folder), "--copy-only", *options]) == 0


def start_page(folder, name=START):
    lab(folder)
    notebook = nbformat.read(folder / name, 4)
    nbformat.validate(notebook)
    return notebook.cells[1].outputs[0].data["text/markdown"]


def row(text, name):
    return next(line for line in text.splitlines() if re.match(rf"(\| .*\()?{name}", line))


def edit(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook)
    nbformat.write(notebook, path)


def run_until(heading, verdict="Not yet."):
    """What JupyterLab saves once the cells have run as far as the first under a heading."""

    def change(notebook):
        reached = False
        for cell in notebook.cells:
            reached |= f"## {heading}" in cell.source
            if cell.cell_type == "code":
                cell.execution_count = 1
                cell.outputs = [nbformat.v4.new_output("display_data", {"text/plain": verdict})]
                if reached:
                    break

    return change


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_page_and_the_list_group_every_lesson_and_mark_the_core_path(folder, capsys):
    page = start_page(folder)
    cli.main(["list", str(folder)])
    listing = capsys.readouterr().out
    for lesson in course.lessons():
        assert lesson.symptom in row(page, lesson.name)
        assert (
            ("★" in row(page, lesson.name)) == ("min *" in row(listing, lesson.name)) == lesson.core
        )
    assert listing.index("How long a graph lives") < listing.index("06_") < listing.index("Writing")
    minutes = pace.minutes(course.FOLDER / LESSON)
    assert row(listing, "06_").split()[:3] == ["06_backward_twice", str(minutes), "min"]
    assert "**Next:** [00 " in page and "Next: 00_" in listing


def test_run_all_takes_one_no_further_than_the_unsolved_exercise(folder):
    edit(folder / LESSON, run_until("a heading that is never reached"))
    assert "at “Your turn”" in start_page(folder)


def test_both_show_what_is_solved_what_is_next_and_where_one_stopped(folder, capsys, monkeypatch):
    for number in ("00", "01", "17"):
        progress.mark_solved(folder, number)
    lab(folder, "--fresh", "6")
    edit(folder / "09_graph_leak.ipynb", run_until("Look"))
    edit(folder / "06_backward_twice-2.ipynb", run_until("The tempting fix"))
    os.utime(folder / "09_graph_leak.ipynb", (1, 1))
    os.utime(folder / LESSON, (1, 1))
    page = start_page(folder)
    monkeypatch.chdir(folder)
    cli.main(["list"])
    listing = capsys.readouterr().out
    for text in (page, listing):
        assert re.search(r"2 of \d+ on the core path, 3 of", text)
        assert "solved" in row(text, "17_") and "started" in row(text, "09_")
        assert "next" in row(text, "03_")  # 02 is not on the core path
        assert re.search(r"You stopped in.*06_backward_twice-2.ipynb.*The tempting fix", text)


def test_kernels_that_solve_at_once_lose_nothing(folder):
    code = "import sys; from autograd_pitfalls.course import progress as p; sys.stdin.read(); "
    code += "[p.record(n) for n in sys.argv[1:]]"
    numbers = [lesson.number for lesson in course.lessons()]
    kernels = [
        subprocess.Popen([sys.executable, "-c", code, *some], cwd=folder, stdin=subprocess.PIPE)
        for some in (numbers[::2], numbers[1::2], numbers[:9])
    ]
    for kernel in kernels:
        kernel.stdin.close()
    assert [kernel.wait() for kernel in kernels] == [0, 0, 0]
    assert "You have solved every lesson" in start_page(folder)


@pytest.mark.parametrize("damage", [b"", b"\0\xff{", b"[]", b'{"cells": [1]}', b'{"cells": 1}'])
def test_no_damaged_file_loses_progress_or_is_overwritten(folder, damage):
    progress.mark_solved(folder, "06")
    for path in [*folder.glob(".*"), folder / LESSON, folder / START]:
        path.write_bytes(damage)
    before = contents(folder)
    page = start_page(folder, "START_HERE-2.ipynb")
    assert "solved" in row(page, "06_") and f"`{LESSON}` cannot be read" in page
    assert before.items() < contents(folder).items()


def test_progress_follows_the_notebook_and_stays_out_of_other_folders(folder, monkeypatch):
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    monkeypatch.chdir(folder.parent)
    assert progress.record("06") == "" and not list(folder.parent.rglob(".solved*"))
    (folder / "week 1").mkdir()
    moved = (folder / LESSON).rename(folder / "week 1" / "mine.ipynb")
    monkeypatch.setenv("JPY_SESSION_NAME", str(moved))
    assert "06" in progress.record(None)  # as a released copy calls it
    assert progress.survey(folder).solved == {"06"}


def test_a_lesson_of_several_exercises_is_solved_when_all_are(folder, monkeypatch):
    monkeypatch.setenv("JPY_SESSION_NAME", str(folder / LESSON))
    second = nbformat.v4.new_code_cell("", metadata={"tags": ["exercise"]})
    edit(folder / LESSON, lambda notebook: notebook.cells.append(second))
    edit(folder / LESSON, run_until("Your turn", "Solved."))
    for position, left in [(1, "2, 3"), (1, "2, 3"), (3, "2")]:
        assert progress.record("06", (position, 3)).endswith(f"still to solve: {left}.")
        assert "started" in row(start_page(folder), "06_")
    assert "Lesson 06 is noted" in progress.record("06", (2, 3))
    assert "solved" in row(start_page(folder), "06_")


def test_progress_that_cannot_be_written_is_said_to_be_so(folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("JPY_SESSION_NAME", str(folder / LESSON))
    monkeypatch.setattr(Path, "touch", full)
    assert "could not be noted" in progress.record("06")


def test_a_released_folder_gets_the_new_page_and_keeps_what_it_had_solved(released):
    edit(released / LESSON, run_until("Your turn", "Solved.\n`offset.grad`: yours 1"))
    edit(released / START, lambda page: page.cells.append(nbformat.v4.new_code_cell("")))
    before = contents(released)
    assert "solved" in row(start_page(released), "06_")
    del before[START]
    assert before.items() < contents(released).items()
    edit(released / LESSON, run_until("Your turn", "NameError"))
    assert "solved" in row(start_page(released), "06_")


@pytest.mark.parametrize(
    "change",
    [
        lambda page: page.cells.append(nbformat.v4.new_markdown_cell("My notes")),
        lambda page: page.cells[0].update(
            source=page.cells[0].source.replace("| 20 |", "| done |")
        ),
    ],
)
def test_a_released_page_that_was_written_in_stays_and_gets_a_neighbour(released, change):
    edit(released / START, change)
    before = contents(released)
    for _ in range(2):
        assert "core path" in start_page(released, "START_HERE-2.ipynb")
    after = contents(released)
    written_since = {path.name for path in [*course.paths(), course.CHECK, course.GLOSSARY]}
    assert before.items() < after.items()
    assert set(after) - set(before) - written_since == {"START_HERE-2.ipynb"}


def test_bringing_the_page_up_to_date_keeps_the_learners_cells_and_writes_only_news(folder):
    edit(folder / START, lambda page: page.cells.append(nbformat.v4.new_markdown_cell("Notes")))
    before = (folder / START).read_bytes()
    lab(folder)
    assert (folder / START).read_bytes() == before
    progress.mark_solved(folder, "00")
    assert "solved" in row(start_page(folder), "00_")
    assert json.loads((folder / START).read_bytes())["cells"][2] == json.loads(before)["cells"][2]


@pytest.mark.skipif(os.name != "posix", reason="it types the commands into sh")
def test_the_pages_commands_work_as_typed_in_a_bare_terminal(folder):
    fresh, doctor = re.findall(r"```text\n(.+)\n```", start_page(folder))
    bare = {"cwd": "/", "env": os.environ | {"PATH": os.defpath}, "shell": True}
    subprocess.run(fresh, check=True, **bare)
    assert (folder / "06_backward_twice-2.ipynb").exists()
    assert b"autograd-pitfalls doctor" in subprocess.check_output(f"{doctor} --help", **bare)


def test_list_says_when_it_has_no_folder(tmp_path, capsys):
    assert cli.main(["list", str(tmp_path)]) == 0
    assert "No lessons of yours" in capsys.readouterr().out
    assert cli.main(["list", str(tmp_path / "absent")]) == 2
