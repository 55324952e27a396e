"""What a learner has solved, and where they stopped.

A solved lesson is an empty file in their folder, `.solved-06`, or one for each of its exercises,
`.solved-28-2of5`. Only the names are ever read, so there is nothing for two kernels to overwrite
and nothing to damage. The rest comes from their notebooks.
"""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import course
from . import Lesson

START = "START_HERE"  # the start page, which marks a folder as a learner's
_SOLVED = ".solved-"


@dataclass(frozen=True)
class Copy:
    """A learner's notebook, as they last saved it."""

    path: Path
    number: str
    saved: float
    solved: bool
    section: str | None  # the heading over where they stopped; None if no cell has run


@dataclass(frozen=True)
class Progress:
    solved: set[str]  # lesson numbers
    copies: dict[str, Copy]  # of each lesson, the one saved last
    unreadable: list[str]  # file names

    def status(self, lesson: Lesson) -> str:
        copy = self.copies.get(lesson.number)
        started = copy and copy.section is not None
        return "solved" if lesson.number in self.solved else "started" if started else ""

    @cached_property
    def next(self) -> Lesson | None:
        """The core path comes first."""
        left = [lesson for lesson in course.lessons() if lesson.number not in self.solved]
        return min(left, key=lambda lesson: not lesson.core, default=None)

    @cached_property
    def stopped_in(self) -> Lesson | None:
        started = [lesson for lesson in course.lessons() if self.status(lesson) == "started"]
        return max(started, key=lambda lesson: self.copies[lesson.number].saved, default=None)

    @cached_property
    def tally(self) -> str:
        def count(lessons: list[Lesson]) -> str:
            return f"{sum(lesson.number in self.solved for lesson in lessons)} of {len(lessons)}"

        lessons = course.lessons()
        core = [lesson for lesson in lessons if lesson.core]
        return f"Solved: {count(core)} on the core path, {count(lessons)} in all."


def survey(folder: Path) -> Progress:
    read = {path: _read(path) for path in sorted(folder.glob("*.ipynb"))}
    copies = sorted(filter(None, read.values()), key=lambda copy: copy.saved)
    marks = _marks(folder)
    parts = (re.fullmatch(r"(\d\d)(?:-1of(\d\d?))?", mark) for mark in marks)
    solved = {p[1] for p in parts if p and not _unsolved(marks, p[1], int(p[2] or 1))}
    solved |= {copy.number for copy in copies if copy.solved}
    names = {path.name for path in course.paths()}
    unreadable = [path.name for path, copy in read.items() if not copy and path.name in names]
    return Progress(solved, {copy.number: copy for copy in copies}, unreadable)


def mark_solved(folder: Path, number: str, part: tuple[int, int] = (1, 1)) -> None:
    if not os.path.lexists(marker := folder / f"{_SOLVED}{_mark(number, *part)}"):
        marker.touch()


def _mark(number: str, position: int, count: int) -> str:
    return number if count == 1 else f"{number}-{position}of{count}"


def _marks(folder: Path) -> set[str]:
    return {path.name.removeprefix(_SOLVED) for path in folder.glob(f"{_SOLVED}*")}


def _unsolved(marks: set[str], number: str, count: int) -> list[int]:
    return [n for n in range(1, count + 1) if _mark(number, n, count) not in marks]


def folder_around(place: Path) -> Path | None:
    """The learner's folder that a place is in."""
    return next((p for p in (place, *place.parents) if (p / f"{START}.ipynb").exists()), None)


def kernel_folder() -> Path:
    """Where this kernel's notebook is, even after an `os.chdir`."""
    notebook = _session()
    return notebook.parent if notebook.is_absolute() else Path.cwd()


def record(number: str | None, part: tuple[int, int] = (1, 1)) -> str:
    """In a learner's folder, note that this kernel's exercise is solved, and return the news.

    A copy that does not give its `number` is known by its title. `part` is (2, 5) for the second of
    a lesson's five exercises.
    """
    folder = folder_around(kernel_folder())
    if folder and not number and (copy := _read(_session())):
        number = copy.number
    if not folder or not number:
        return ""
    try:
        mark_solved(folder, number, part)
    except OSError as error:
        return f"Your progress could not be noted in {folder}: {error.strerror}."
    if left := _unsolved(_marks(folder), number, part[1]):
        rest = ", ".join(map(str, left))
        return f"Noted. Of the {part[1]} exercises in lesson {number}, still to solve: {rest}."
    return f"Lesson {number} is noted on your start page. {survey(folder).tally}"


def _session() -> Path:
    return Path(os.environ.get("JPY_SESSION_NAME", ""))


def _is_exercise(cell: dict[str, Any]) -> bool:
    return "exercise" in cell.get("metadata", {}).get("tags", [])


def _read(path: Path) -> Copy | None:
    """None for what is no lesson. The file is the learner's, and may be in any state."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        prose = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
        number = re.findall(r"^# (\d\d) · ", prose, re.MULTILINE)[0]
        several = sum(map(_is_exercise, cells)) > 1
        heading, solved, section, waiting = "", False, None, False
        for cell in cells:
            if cell["cell_type"] == "markdown":
                headings = re.findall(r"^## (.+)", "".join(cell["source"]), re.MULTILINE)
                heading = headings[-1].strip() if headings else heading
            elif cell.get("execution_count"):
                section = section if waiting else heading
                shown = ("".join(o.get("data", {}).get("text/plain", "")) for o in cell["outputs"])
                passed = any(text.startswith("Solved.") for text in shown)
                solved |= passed
                waiting |= _is_exercise(cell) and not passed  # Run All goes on, and they have not
        # One pass does not solve a lesson of several exercises: their marks say when it is.
        return Copy(path, number, path.stat().st_mtime, solved and not several, section)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
