"""Run cells, tests or the command in a new process that has the slow imports behind it."""

import faulthandler
import gc
import io
import multiprocessing
import os
import runpy
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

SLOW = ["torch", "torch._dynamo", "matplotlib.figure", "ipywidgets", "nbclient", "pytest"]
SECONDS = 900

# Only on Linux is it safe to fork once torch has been imported.
_context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_context.set_forkserver_preload(SLOW)


def run_cells(sources, folder, environment):
    """In IPython, until the first error. Returns what was printed."""
    return _call(_cells, sources, folder, environment)


def cell_outputs(sources, folder, environment):
    """In IPython, whatever they raise. Returns what each cell showed."""
    return _call(_every_cell, sources, folder, environment).split("\0")[:-1]


def run_tests(arguments, folder, environment):
    return _call(_tests, arguments, folder, environment)


def run_module(arguments, folder):
    """As `subprocess.run` would run `python -m`, with its output captured as text."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdout", "stderr")]
        child = _context.Process(
            target=_module, args=(arguments, folder, dict(os.environ), streams)
        )
        child.start()
        child.join(SECONDS)
        child.kill()
        return CompletedProcess(arguments, child.exitcode, *map(Path.read_text, streams))


def process(environment, folder="."):
    """An executor with one such process."""
    return ProcessPoolExecutor(1, _context, _start, (folder, dict(environment)))


def _call(job, argument, folder, environment):
    with process(environment, folder) as executor:
        printed, error = executor.submit(_captured, job, argument).result()
    if error:
        pytest.fail(f"{printed[-8000:]}\n{error}", pytrace=False)
    return printed


def _start(folder, environment):
    import torch

    gc.freeze()  # or each collection would walk, and so copy, all that was imported
    multiprocessing.set_start_method(None, force=True)  # as in a new Python
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if "MOCK_LIBRARY" in environment and not hasattr(torch, "mock"):
        sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)
        torch._import_device_backends()  # as `import torch` would have, with these variables


def _module(arguments, folder, environment, streams):
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    _start(folder, environment)
    sys.argv[:], sys.path[0] = arguments, os.getcwd()
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


def _captured(job, argument):
    faulthandler.dump_traceback_later(SECONDS, exit=True)
    with redirect_stdout(io.StringIO()) as printed:
        error = job(argument)
    return printed.getvalue(), error


class _Shell(InteractiveShell):
    """Keeps every traceback, since an error while a value is displayed does not fail its cell."""

    errors = ""

    def _showtraceback(self, etype, evalue, stb):
        self.errors += self.InteractiveTB.stb2text(stb)


def _shell():
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
    return _Shell.instance(config=config)


def _every_cell(sources):
    shell = _shell()
    for source in sources:
        shell.run_cell(source, store_history=True)
        print(shell.errors, end="\0")
        shell.errors = ""


def _cells(sources):
    shell = _shell()
    for source in sources:
        if not shell.run_cell(source, store_history=True).success or shell.errors:
            return f"This cell failed:\n{source}\n{shell.errors}"
    return None


def _tests(arguments):
    status = pytest.main([*arguments, "-q", "--tb=short", "-p", "no:cacheprovider"])
    return f"pytest ended with {status!r}" if status else None
