"""Run Graphviz in a process of its own, where a crash or a hang cannot take the kernel down."""

import subprocess
import sys

TIME_LIMIT = 20.0  # seconds

_WORKER = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=sys.argv[2]))
"""


class LayoutError(RuntimeError):
    """Graphviz crashed, ran out of time or is not installed."""


def render(dot: str, format: str, engine: str = "dot") -> bytes:
    # -P: a learner's own random.py in the working folder must not shadow the standard library.
    command = [sys.executable, "-P", "-c", _WORKER, format, engine]
    try:
        done = subprocess.run(command, input=dot.encode(), capture_output=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise LayoutError(f"Graphviz did not finish within {TIME_LIMIT:g} seconds") from None
    except OSError as error:
        raise LayoutError(f"Graphviz could not be started: {error}") from None
    if done.returncode or not done.stdout:
        lines = done.stderr.decode(errors="replace").splitlines()
        said = [line for line in lines if line.strip() and not line.startswith("Fontconfig")]
        raise LayoutError(f"Graphviz failed: {said[-1] if said else f'exit {done.returncode}'}")
    return done.stdout
