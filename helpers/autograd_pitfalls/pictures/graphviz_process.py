"""Run Graphviz in a process of its own, where a crash or a hang cannot take the kernel down.

Starting that process costs many times a small layout, so it is kept until a layout fails.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

TIME_LIMIT = 20.0  # seconds
# Linux wheels may take these from the system, and slim container images leave them out.
_LIBRARIES = (
    "Graphviz needs a system library. On Debian or Ubuntu, run "
    "`apt-get install libglib2.0-0 libx11-6 libxext6 libxrender1 libexpat1`"
)

_WORKER = """
import pickle, sys, pygraphviz
while sys.stdin.buffer.peek(1):
    dot, format, engine = pickle.load(sys.stdin.buffer)
    graph = pygraphviz.AGraph(string=dot.decode())
    pickle.dump(graph.draw(format=format, prog=engine), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    graph.close()
"""


class LayoutError(RuntimeError):
    """Graphviz crashed, ran out of time or is not installed."""


class _Worker:
    def __init__(self) -> None:
        self.program = _WORKER
        self.log = tempfile.TemporaryFile()  # noqa: SIM115  # a pipe that nobody reads would fill
        self.process = subprocess.Popen(
            # -P: a learner's own random.py must not shadow the standard library.
            [sys.executable, "-P", "-c", self.program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            # Jupyter interrupts the kernel's process group, and waits for it at shutdown.
            start_new_session=True,
        )

    def ask(self, request: tuple[bytes, str, str]) -> bytes:
        assert self.process.stdin and self.process.stdout
        deadline = time.monotonic() + TIME_LIMIT
        timer = threading.Timer(TIME_LIMIT, self.process.kill)
        timer.start()
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump(request, self.process.stdin)
                self.process.stdin.flush()
                if picture := pickle.load(self.process.stdout):
                    return bytes(picture)
            self.process.communicate()
        finally:
            timer.cancel()
        if time.monotonic() >= deadline:
            raise LayoutError(f"Graphviz did not finish within {TIME_LIMIT:g} seconds")
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").splitlines()
        said = [line for line in lines if line.strip() and not line.startswith("Fontconfig")]
        if said and "cannot open shared object file" in said[-1]:
            raise LayoutError(f"{_LIBRARIES} ({said[-1]})")
        status = f"exit {self.process.returncode}"
        raise LayoutError(f"Graphviz failed: {said[-1] if said else status}")

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.log, self.process:  # closes the pipes, and waits
            pass


# By process id, since a fork must not use its parent's. Taking one out keeps other threads off it.
_idle: dict[int, _Worker] = {}


def start() -> None:
    """Ahead of the first picture, which reports any failure."""
    if os.getpid() not in _idle:
        with suppress(OSError):
            _idle[os.getpid()] = _Worker()


def render(dot: str, format: str, engine: str = "dot") -> bytes:
    request = dot.encode(), format, engine
    worker = _idle.pop(os.getpid(), None)
    if worker and (worker.process.poll() is not None or worker.program != _WORKER):
        worker.stop()
        worker = None
    try:
        worker = worker or _Worker()
    except OSError as error:
        raise LayoutError(f"Graphviz could not be started: {error}") from None
    try:
        picture = worker.ask(request)
    except BaseException:  # after an interrupt, its answer would go to the next request
        worker.stop()
        raise
    if _idle.setdefault(os.getpid(), worker) is not worker:
        worker.stop()
    return picture


@atexit.register
def _stop_idle() -> None:
    if worker := _idle.pop(os.getpid(), None):
        worker.stop()
