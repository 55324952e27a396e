"""Each lesson beside a notebook that only imports torch, kernel start included."""

import os
import sys
import time
from pathlib import Path
from statistics import median

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from autograd_pitfalls import course
from timing import report


def clocks() -> tuple[float, float]:
    """CPU time of the kernels that have ended, their children included, and wall time."""
    times = os.times()
    return times.children_user + times.children_system, time.perf_counter()


def seconds(notebook: nbformat.NotebookNode) -> tuple[float, float]:
    cpu, wall = clocks()
    NotebookClient(notebook, kernel_name="python3", extra_arguments=["--log-level=ERROR"]).execute()
    return clocks()[0] - cpu, clocks()[1] - wall


def main() -> None:
    """A core lesson has a target, and gets the median of five runs. Any other is run once."""
    wanted = {Path(name).stem for name in sys.argv[1:]}
    floors = []
    lessons: dict[tuple[str, bool], list[tuple[float, float]]] = {}
    for lesson in course.lessons():
        if wanted and lesson.name not in wanted:
            continue
        for _ in range(5 if lesson.core else 1):
            floors.append(seconds(new_notebook(cells=[new_code_cell("import torch")])))
            runs = lessons.setdefault((lesson.name, lesson.core), [])
            runs.append(seconds(nbformat.read(lesson.path, as_version=4)))
    least_cpu, least_wall = map(median, zip(*floors, strict=True))
    for (name, core), runs in lessons.items():
        cpu, wall = map(median, zip(*runs, strict=True))
        # Other work on the machine disturbs the CPU time less. Windows does not report it.
        in_cpu = f"{cpu / least_cpu:.2f} in CPU time ({cpu:.1f} s)" if least_cpu else ""
        target = "<= 2" if core else "none"
        report(f"{name} / import torch", wall / least_wall, target, f"{wall:.1f} s; {in_cpu}")


if __name__ == "__main__":
    main()
