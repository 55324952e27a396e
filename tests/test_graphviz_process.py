"""The process that lays pictures out is shared between them, and no layout spoils the next."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from autograd_pitfalls.cli import doctor
from autograd_pitfalls.pictures import graphviz_process
from autograd_pitfalls.pictures.graphviz_process import LayoutError, render


def picture_of(word):
    return render(f"digraph {{ {word} -> end }}", "svg").decode()


@pytest.fixture
def started(monkeypatch):
    """Each process that is started from here on, with none left over from before."""
    with pytest.raises(LayoutError):
        render("not a graph", "svg")
    processes, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: processes.append(popen(*a, **k)) or processes[-1]
    )
    return processes


def test_one_process_draws_many_pictures_and_remembers_none(started):
    first, _, again = map(picture_of, ["one", "two", "one"])
    assert first == again and len(started) == 1


def test_a_process_that_died_while_idle_is_replaced(started):
    picture_of("one")
    started[0].kill()
    started[0].wait()
    assert ">two<" in picture_of("two")


def test_an_interrupted_layout_is_not_the_answer_to_the_next(started, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pickle, "load", interrupt)
        picture_of("one")
    assert ">two<" in picture_of("two") and started[0].returncode is not None


def test_threads_get_their_own_pictures_and_leave_one_process(started):
    words = [f"word{i}" for i in range(9)]
    with ThreadPoolExecutor(3) as pool:
        assert all(f">{w}<" in p for w, p in zip(words, pool.map(picture_of, words), strict=True))
    assert [process.poll() for process in started].count(None) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_fork_leaves_its_parents_process_alone_and_both_exit_quietly():
    program = """
import os, sys
from autograd_pitfalls.pictures.graphviz_process import render
render("digraph { first }", "plain")
word = "parent" if (child := os.fork()) else "child"
for _ in range(30):
    assert word.encode() in render("digraph { %s }" % word, "plain")
sys.exit(child and os.waitstatus_to_exitcode(os.wait()[1]))
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_missing_system_library_is_named_with_its_remedy(monkeypatch, capsys):
    lack = "libgobject-2.0.so.0: cannot open shared object file: No such file or directory"
    monkeypatch.setattr(graphviz_process, "_WORKER", f"raise ImportError({lack!r})")
    monkeypatch.setattr(doctor, "CHECKS", [doctor.CHECKS[0], doctor.CHECKS[3]])
    assert doctor.run() == 1
    shown = capsys.readouterr().out
    assert "apt-get install libglib2.0-0" in shown and lack in shown and "pip" not in shown
