"""Each lesson beside a notebook that only imports torch, kernel start included."""

import sys
import time
from pathlib import Path
from statistics import median

import nbformat
from nbclient import NotebookClient

from timing import report


def seconds(notebook: nbformat.NotebookNode) -> float:
    start = time.perf_counter()
    NotebookClient(notebook, kernel_name="python3", extra_arguments=["--log-level=ERROR"]).execute()
    return time.perf_counter() - start


def main() -> None:
    bare = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("import torch")])
    everything = sorted((Path(__file__).parents[1] / "notebooks").glob("[0-9]*.ipynb"))
    floors, lessons = [], {}
    for path in [Path(name) for name in sys.argv[1:]] or everything:
        floors.append(seconds(bare))
        lessons[path.stem] = seconds(nbformat.read(path, as_version=4))
    for name, time_taken in lessons.items():
        report(
            f"{name} / import torch", time_taken / median(floors), "about 2", f"{time_taken:.1f} s"
        )


if __name__ == "__main__":
    main()
