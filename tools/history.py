"""Run the case studies' reproducers on old releases, and check what the lessons say of them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat

import environments

RELEASES = {
    "1.4.0": (["python=3.7"], ["torch==1.4.0", "numpy"]),
    **{
        v: (["python=3.10", f"pytorch-cpu={v}"], [])
        for v in ("1.12.1", "1.13.0", "1.13.1", "2.0.0")
    },
}
# The reproducers whose outcomes fill the columns of a lesson's table of versions.
TABLES = {"14_resized_parameter": ["14 set_", "14 data"], "21_hook_double_backward": ["21"]}
# The other case studies show no table, because nothing has changed.
CONSTANT = {"06": "raises", "07": "goes stale", "18": "raises", "22": "raises"}


def outcomes(python: Path | str) -> dict[str, str]:
    script = Path(__file__).with_name("reproducers.py")
    return dict(json.loads(subprocess.check_output([python, script])))


def table_of(lesson: str) -> dict[str, list[str]]:
    """The cells of each row of a lesson's table that starts with a release, by that first cell."""
    notebook = nbformat.read(environments.ROOT / "notebooks" / f"{lesson}.ipynb", as_version=4)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    rows = re.findall(r"^\| (\d+\.\d+\.\d+(?: and later)?) \|(.+)\|$", prose, re.MULTILINE)
    return {release: cells.split("|") for release, cells in rows}


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


def contradictions(seen: dict[str, str]) -> list[str]:
    """Where the lessons disagree with what one release did."""
    release = _numbers(seen["torch"])
    wrong = [f"{k} {seen[k]}" for k, said in CONSTANT.items() if seen[k] not in (said, "n/a")]
    for lesson, columns in TABLES.items():
        cells = None
        for label, row in table_of(lesson).items():
            if release == _numbers(label) or "later" in label and release > _numbers(label):
                cells = row
        for position, name in enumerate(columns):
            if seen[name] != "n/a" and not (cells and seen[name] in cells[position]):
                wrong.append(
                    f"{name} {seen[name]}, but {lesson} says {cells and cells[position]!r}"
                )
    return wrong


def main() -> int:
    pythons = [environments.build(f"torch-{v}", *packages) for v, packages in RELEASES.items()]
    failed = False
    for python in [*pythons, Path(sys.executable)]:
        seen = outcomes(python)
        print("; ".join(f"{name}: {outcome}" for name, outcome in seen.items()))
        for line in contradictions(seen):
            print(f"  WRONG: {line}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
