"""Score the diagnoser on folders of programs: accuracy.py tests/cases/BATCH...

A case is a folder with a healthy fixed.py, and usually a broken.py whose culprit lines are in
case.json. Each program runs in a forked process, to pay for importing torch once.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from autograd_pitfalls import cli


def diagnosed(program: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "report.json")
        if not (child := os.fork()):
            silence = os.open(os.devnull, os.O_WRONLY)
            os.dup2(silence, 1)
            os.dup2(silence, 2)
            os._exit(cli.main(["diagnose", "--json", str(result), str(program)]))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {"status": status, **json.loads(result.read_text())}


def score(batch: Path) -> None:
    hits, quiet = [], []
    for case in sorted(folder for folder in batch.iterdir() if folder.is_dir()):
        if (case / "broken.py").exists():
            wanted = json.loads((case / "case.json").read_text())["culprit_lines"]
            report = diagnosed(case / "broken.py")
            lines = [finding["culprit"]["line"] for finding in report["findings"]]
            hits.append(report["status"] == 1 and lines[0] in wanted)
            if not hits[-1]:
                print(f"missed {case.name}: wanted {wanted}, got {lines}", flush=True)
        report = diagnosed(case / "fixed.py")
        quiet.append(report["status"] == 0 and not any("fault" in n for n in report["notes"]))
        if not quiet[-1]:
            print(f"alarm {case.name}: {report}", flush=True)
    found, healthy = f"{sum(hits)} of {len(hits)}", f"{sum(quiet)} of {len(quiet)}"
    print(f"{batch.name}: culprit first in {found}, quiet on {healthy}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)  # a thread pool does not survive a fork
    torch.optim.SGD([torch.zeros(1)])  # its first use imports much more
    for name in sys.argv[1:]:
        score(Path(name))
