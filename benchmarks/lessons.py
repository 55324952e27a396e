"""Each lesson beside a notebook that only imports torch, kernel start included."""

import sys
from functools import partial
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from timing import medians, report


def run(notebook: nbformat.NotebookNode) -> None:
    NotebookClient(notebook, kernel_name="python3").execute()


def main() -> None:
    bare = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("import torch")])
    everything = sorted((Path(__file__).parents[1] / "notebooks").glob("[0-9]*.ipynb"))
    for path in [Path(name) for name in sys.argv[1:]] or everything:
        notebook = nbformat.read(path, as_version=4)
        lesson, floor = medians(partial(run, notebook), partial(run, bare), rounds=3)
        report(f"{path.stem} / import torch", lesson / floor, "about 2", f"{lesson:.1f} s")


if __name__ == "__main__":
    main()
