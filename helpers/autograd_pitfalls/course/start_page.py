"""The start page: the course by part and symptom, with the learner's progress."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import course
from . import Lesson, copies, progress
from .progress import Progress

_WELCOME = """# Autograd Pitfalls

Each lesson reproduces one thing that goes wrong with PyTorch's autograd, and mends it. Follow the \
core path, marked ★, or go straight to your symptom: every lesson names what to read first.

Run a cell with **Shift+Enter**. A cell that is folded to one line holds a question or sets up an \
exercise; run it without opening it. When you come back to a lesson, its steppers and questions \
still work, but its variables are gone: **Run ▸ Run All Cells** brings them back."""
# Learners' pages hold this code, so `show` keeps its name and its place.
_CODE = """# Your progress. Run this cell to bring it up to date.
from autograd_pitfalls.course import start_page

start_page.show()"""
_SHOWN = {"solved": "**✓&nbsp;solved**", "next": "**next**", "started": "started", "": ""}
_OLD_PAGE = "0762b4ad4972b524"  # the digest of a page with no progress, as its release wrote it


def show() -> None:
    from IPython.display import display

    folder = progress.kernel_folder()
    display(_bundle(folder, progress.survey(folder), copies.outdated(folder)), raw=True)


def refresh(folder: Path, revised: list[str]) -> Path:
    """Bring the folder's start page up to date, and return it. `revised` is `copies.outdated`.

    Only the output of our own cell changes. A page that lacks the cell is replaced if the learner
    never wrote in it. Otherwise it stays, and a new one goes beside it.
    """
    state = progress.survey(folder)
    for number in state.solved:  # a saved verdict goes when its cell runs again
        with suppress(OSError):
            progress.mark_solved(folder, number)
    bundle = _bundle(folder, state, revised)
    outputs = [{"output_type": "display_data", "metadata": {}, "data": bundle}]
    pages = copies.numbered(folder, progress.START)
    return next(page for page in pages if copies.add(page, _new(outputs)) or _update(page, outputs))


def _update(page: Path, outputs: list[dict[str, Any]]) -> bool:
    try:
        notebook = json.loads(page.read_bytes())
        written = {"".join(cell["source"]).strip(): cell for cell in notebook["cells"]}
        if _CODE in written:
            shown = [
                "".join(o["data"]["text/markdown"])
                for o in written[_CODE]["outputs"]
                if "data" in o
            ]
            if shown == [outputs[0]["data"]["text/markdown"]]:
                return True  # a write would make an open tab report a conflict
            written[_CODE]["outputs"] = outputs
        elif hashlib.sha256("".join(written).encode()).hexdigest()[:16] == _OLD_PAGE:
            notebook = _new(outputs)
        else:
            return False
    except (OSError, ValueError, LookupError, TypeError):  # theirs, whatever state it is in
        return False
    copies.write(page, notebook, os.replace)
    return True


def _new(outputs: list[dict[str, Any]]) -> dict[str, Any]:
    welcome = {"cell_type": "markdown", "id": "start", "metadata": {}, "source": _WELCOME}
    contents = {
        "cell_type": "code",
        "id": "progress",
        "metadata": {"jupyter": {"source_hidden": True}},
        "source": _CODE,
        "execution_count": None,
        "outputs": outputs,
    }
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernel}
    return {"cells": [welcome, contents], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _bundle(folder: Path, state: Progress, revised: list[str]) -> dict[str, str]:
    markdown, plain = _markdown(folder, state, revised), _plain(state)
    return {"text/markdown": "\n".join(markdown), "text/plain": "\n".join(plain)}


def _markdown(folder: Path, state: Progress, revised: list[str]) -> Iterator[str]:
    def link(lesson: Lesson) -> str:
        copy = state.copies.get(lesson.number)
        return f"[{lesson.number} {lesson.topic}]({quote((copy or lesson).path.name)})"

    yield f"**{state.tally}** A lesson is solved when its exercise passes."
    yield "This list is as of the last launch, or the last run of the folded cell above.\n"
    if lesson := state.stopped_in:
        section = re.sub(r"([<&$\[*_])", r"\\\1", state.copies[lesson.number].section or "")
        yield f"**You stopped in** {link(lesson)}{section and f', at “{section}”'}.\n"
    yield f"**Next:** {link(state.next)}.\n" if state.next else "You have solved every lesson.\n"
    yield f"[Check yourself]({course.CHECK.name}) on each part, or to find what you can skip."
    yield f"The [glossary]({course.GLOSSARY.name}) has the terms.\n"
    for name in state.unreadable:
        yield f"**`{name}` cannot be read as a lesson.** A command below gives you a new copy.\n"
    yield "| | lesson | symptom | minutes |\n|:--|:--|:--|--:|"
    for part, lessons in course.parts():
        yield f"| | **{part.replace(' ', '&nbsp;')}** | | |"
        for lesson in lessons:
            status = _SHOWN[_status(state, lesson)]
            marks = "&nbsp;★" * lesson.core + "&nbsp;†" * (lesson.name in revised)
            yield f"| {status} | {link(lesson)}{marks} | {lesson.symptom} | {lesson.minutes} |"
    if revised:
        yield "\n† Revised since you copied it. Yours still runs; a new copy has the corrections."
    yield "\nIf JupyterLab says that this page has changed on disk, a launch has renewed its list."
    yield "Choose **Overwrite** to keep what you have typed here."
    yield "\nThese files are your own. In any terminal (**File ▸ New ▸ Terminal** opens one), this"
    yield "puts a new copy of lesson 06 beside yours:\n"
    yield _command("lab", str(folder), "--copy-only", "--fresh", "06")
    yield "\nAnd this checks the installation:\n"
    yield _command("doctor")


def _command(*arguments: str) -> str:
    """In full, since no terminal can be counted on to have this environment or this folder."""
    words = [sys.executable, "-m", "autograd_pitfalls", *arguments]
    line = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    return f"```text\n{line}\n```"


def _status(state: Progress, lesson: Lesson) -> str:
    return "next" if lesson == state.next else state.status(lesson)


def listing(folder: Path) -> Iterator[str]:
    """The same for a terminal."""
    return _plain(progress.survey(folder))


def _plain(state: Progress) -> Iterator[str]:
    for part, lessons in course.parts():
        yield f"# {part}"
        for lesson in lessons:
            status, symptom = _status(state, lesson), lesson.symptom.replace("`", "")
            core = "*" if lesson.core else " "
            yield f"{lesson.name:<26}{lesson.minutes:>3} min {core} {status:<8}{symptom}"
        yield ""
    yield f"{state.tally} * marks the core path."
    if last := state.stopped_in:
        copy = state.copies[last.number]
        yield f"You stopped in {copy.path.name}{copy.section and f', at {copy.section!r}'}."
    yield f"Next: {state.next.name}." if state.next else "You have solved every lesson."
    yield from (f"{name} cannot be read as a lesson." for name in state.unreadable)
