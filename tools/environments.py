"""Build the other environments that `make matrix` and `make history` run in."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build(name: str, conda: Sequence[str], pip: Sequence[str] = ()) -> Path:
    """The Python of `build/envs/name`, made from conda-forge if it is not there yet."""
    prefix = ROOT / "build" / "envs" / name
    python, ready = prefix / "bin" / "python", prefix / ".ready"
    if not ready.exists():
        tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if tool is None:
            sys.exit("This needs micromamba, mamba or conda on PATH.")
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = [tool, "create", "--yes", "--quiet", "--prefix", str(prefix), *channel]
        subprocess.run([*create, *conda, "pip"], check=True)
        ready.touch()
    if pip:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pip], check=True, cwd=ROOT)
    return python


def variables(python: Path) -> dict[str, str]:
    """What activating the environment would set."""
    return os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
