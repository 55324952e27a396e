"""`autograd-pitfalls doctor`: try each thing that a lesson needs, and say how to mend it."""

import contextlib
import io
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .. import course, versions

_PIP = "python -m pip install"


def _versions() -> str:
    versions.require_torch()
    torch = sys.modules["torch"]
    return f"Python {platform.python_version()}, torch {torch.__version__}"


def _device() -> str:
    from ..device import setup

    with contextlib.redirect_stdout(io.StringIO()) as said:
        device = setup()
    _, *passed_over = said.getvalue().splitlines()
    if passed_over:
        passed_over.append("To use it, update its driver or install a torch built for it.")
    return f"\n{'':<18}".join([str(device), *passed_over])


def _loss() -> tuple[Any, Any]:
    import torch

    weight = torch.tensor(3.0, requires_grad=True)
    return weight, weight.square()


def _backward() -> str:
    from ..graph.walk import snapshot

    weight, loss = _loss()
    loss.backward()
    _expect(weight.grad.item() == 6, f"the derivative of 3 squared came out as {weight.grad}")
    _expect(snapshot(loss).blocked_at == 0, "a freed tensor was not seen to be freed")
    return "the gradient is right, and saved tensors can be read"


def _pictures() -> str:
    from torchviz import make_dot

    from ..pictures import charts, graphviz_process, torchviz_display

    source = torchviz_display.tidy(make_dot(_loss()[1], show_saved=True).source)
    _expect(b"PowBackward0" in graphviz_process.render(source, "svg"), "the picture is empty")
    charts.chart({"line": [0, 1]}, xlabel="x", ylabel="y", title="A chart")
    return "torchviz, Graphviz and matplotlib draw"


def _in_kernel(code: str) -> dict[str, Any]:
    """What `code` displays, in the kernel that JupyterLab would start."""
    from jupyter_client.manager import start_new_kernel

    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    manager, client = start_new_kernel(kernel_name="python3", stderr=subprocess.DEVNULL)
    shown: dict[str, Any] = {}
    try:
        reply = client.execute_interactive(
            code, timeout=120, output_hook=lambda m: shown.update(m["content"].get("data", {}))
        )["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    _expect(reply["status"] == "ok", f"{reply.get('ename')}: {reply.get('evalue')}")
    return shown


def _kernel() -> str:
    prefix = _in_kernel("import sys; sys.prefix")["text/plain"]
    _expect(prefix == repr(sys.prefix), f"the python3 kernel belongs to another Python, {prefix}")
    return f"starts in this environment, for JupyterLab {version('jupyterlab')}"


def _widgets() -> str:
    from jupyter_core.paths import jupyter_path

    code = "import autograd_pitfalls as a; a.what_if(lambda n: str(n), n=[1, 2])"
    _expect(any("widget-view" in kind for kind in _in_kernel(code)), "no widget was displayed")
    extension = jupyter_path("labextensions", "@jupyter-widgets", "jupyterlab-manager")
    _expect(any(Path(p).is_dir() for p in extension), "JupyterLab's widget extension is missing")
    return "a what-if opens in the kernel, and JupyterLab has the extension"


def _lessons() -> str:
    found = course.lessons()
    _expect(bool(found), f"there are none in {course.FOLDER}")
    return f"{len(found)} found"


CHECKS: list[tuple[str, Callable[[], str], str]] = [
    ("versions", _versions, f'{_PIP} "torch>=2.10"'),
    ("device", _device, "Set AUTOGRAD_PITFALLS_DEVICE=cpu, or install a torch built for your GPU."),
    (
        "backward",
        _backward,
        f"Use the release that the lessons were made with: {_PIP} torch==2.13.0",
    ),
    ("pictures", _pictures, f'{_PIP} --upgrade "pygraphviz>=2" torchviz setuptools matplotlib'),
    ("kernel", _kernel, f"{_PIP} jupyterlab, then: python -m ipykernel install --sys-prefix"),
    ("widgets", _widgets, f"{_PIP} --force-reinstall ipywidgets jupyterlab_widgets"),
    ("lessons", _lessons, "Install the package again."),
]
_NEEDS = {"device": "versions", "backward": "device", "pictures": "versions", "widgets": "kernel"}


def _expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise RuntimeError(otherwise)


def run() -> int:
    passed: set[str] = set()
    for name, check, remedy in CHECKS:
        if (needed := _NEEDS.get(name)) and not passed >= {needed, "versions"}:
            print(f"skipped {name:<9} mend the failures above first")
            continue
        try:
            print(f"ok      {name:<9} {check()}", flush=True)
            passed.add(name)
        except Exception as error:
            print(f"FAILED  {name:<9} {error}", flush=True)
            if "apt-get" not in str(error):  # which pip cannot mend
                print(f"{'':<18}Remedy: {remedy}", flush=True)
    return int(len(passed) < len(CHECKS))
