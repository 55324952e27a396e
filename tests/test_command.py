"""`diagnose` and `explain` from the command line."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import textwrap

import nbformat
import pytest

import forked
from autograd_pitfalls import cli, course
from autograd_pitfalls.course import symptoms

BROKEN = """import torch
y = torch.ones(2, requires_grad=True).exp()
y += 1  # é
y.sum().backward()
"""
ENDLESS = """import torch
w = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([w], lr=0.001)
for step in range(10**9):
    try:
        w.square().sum().backward()
        optimizer.step()
    except Exception:
        pass
    if step == 6:
        print("running", flush=True)
"""
DIAGNOSE = [sys.executable, "-m", "autograd_pitfalls", "diagnose", "--json", "out.json"]


@pytest.fixture
def run(tmp_path):
    def run(*arguments, cold=False):
        """`cold` is in a new Python, for what depends on how one starts or ends."""
        command = [*DIAGNOSE, *arguments]
        if cold:
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        else:
            done = forked.run_module(command[2:], tmp_path)
        saved = tmp_path / "out.json"
        done.json = json.loads(saved.read_text()) if saved.exists() else {}
        done.findings = done.json.get("findings")
        return done

    return run


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + ("#\n" + BROKEN).replace("\n", "\r\n").encode(),
        ("# coding: latin-1\n" + BROKEN).encode("latin-1"),
    ],
    ids=["BOM and CRLF", "latin-1"],
)
def test_a_script_gets_its_traceback_report_and_json(run, tmp_path, content):
    (tmp_path / "my train.py").write_bytes(content)
    done = run("my train.py")
    (finding,) = done.findings
    assert done.returncode == 1 and finding["lesson"] == "10_inplace_on_saved"
    assert finding["culprit"] == {"file": "my train.py", "line": 4}
    assert {"file": "my train.py", "line": 3, "role": "saved here"} in finding["related"]
    assert "> my train.py:4  y += 1 # é" in done.stderr
    assert "Traceback" in done.stderr and "recorder.py" not in done.stderr


def test_a_script_sees_what_python_would_show_it(run, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/helpers.py").write_text("NAME = 'mine'")
    (tmp_path / "src/show.py").write_text(
        "import os, pickle, sys, helpers\n"
        "class A: pass\n"
        "print(__name__, __file__, sys.argv, sys.path[0], helpers.NAME, len(pickle.dumps(A())))\n"
        "os.chdir('src'); sys.exit(0)"
    )
    arguments = ["src/show.py", "--json", "a b", "-m", "--", "--steps", "-h"]
    done = run(*arguments, cold=True)
    plain = subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)
    assert (done.returncode, done.stdout, done.findings) == (0, plain, [])


def test_a_module_is_run_by_name(run, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/train.py").write_text(BROKEN, encoding="utf-8")
    assert run("-m", "project.train", cold=True).findings[0]["culprit"]["line"] == 3


def test_a_notebook_is_run_cell_by_cell(run, tmp_path):
    sources = ["%matplotlib inline\nimport torch", "\n" + BROKEN]
    cells = [nbformat.v4.new_markdown_cell("#"), *map(nbformat.v4.new_code_cell, sources)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "mine.IPYNB")
    (finding,) = run("mine.IPYNB", cold=True).findings
    assert finding["culprit"] == {"file": "mine.IPYNB", "cell": 3, "line": 4}


def test_steps_stops_a_run_that_catches_exceptions(run, tmp_path):
    (tmp_path / "train.py").write_text(ENDLESS)
    done = run("--steps", "5", "train.py")
    assert (done.returncode, done.stdout, done.findings[0]["kind"]) == (1, "", "never-zeroed")


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_still_reports(tmp_path):
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    (tmp_path / "train.py").write_text(handler + ENDLESS)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DIAGNOSE, "train.py"], cwd=tmp_path, **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, report = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 1 and "never-zeroed" in report and "Interrupted" in report


@pytest.mark.parametrize("source", ["open('absent')", "raise SystemExit('bad flag')"])
def test_a_failure_outside_autograd_exits_3(run, tmp_path, source):
    (tmp_path / "train.py").write_text(source)
    done = run("train.py")
    assert (done.returncode, done.findings) == (3, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["bad.py"], "bad.py:1: SyntaxError"),
        (["bad.ipynb"], "bad.ipynb is not a notebook"),
        (["-m", "absent"], "no module named 'absent'"),
        (["--steps", "0", "bad.py"], "not a positive whole number"),
        (
            ["--ignore", "unexplaind", "bad.py"],
            "not a kind of finding. Did you mean 'unexplained'?",
        ),
        (["--json", "bad.py", "x"], "looks like a program"),
        (["--json", "-", "bad.py"], "name a file"),
    ],
)
def test_a_wrong_call_gets_one_message_and_exits_2(run, tmp_path, arguments, message):
    for name in ("bad.py", "bad.ipynb"):
        (tmp_path / name).write_text("def (")
    done = run(*arguments)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("field", ["cell_type", "source", "metadata"])
def test_a_cell_that_lacks_a_field_is_refused_by_name(run, tmp_path, field):
    cell = {"cell_type": "code", "source": "1", "metadata": {}, "outputs": []}
    del cell[field]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]}
    (tmp_path / "cut.ipynb").write_text(json.dumps(notebook))
    done = run("cut.ipynb")
    assert done.returncode == 2 and field in done.stderr and "Traceback" not in done.stderr


TWICE = "RuntimeError: Trying to backward through the graph a second time (or directly access"


@pytest.mark.parametrize(
    "text",
    [
        TWICE,
        "backward through the graph a second time, but the buffers have already been freed",
        "\n".join(TWICE[i : i + 17] for i in range(0, len(TWICE), 17)),
        "\n".join(f"[rank1]: \x1b[0;31m{line}\x1b[0m │" for line in textwrap.wrap(TWICE, 30)),
        "out of memory\n" + TWICE.upper(),
    ],
    ids=["plain", "old", "wrapped inside words", "coloured", "among others"],
)
def test_explain_reads_an_error_however_it_was_pasted(text, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode() + b"\xff")))
    assert cli.main(["explain"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[0] == "06_backward_twice"


def test_explain_admits_what_it_does_not_know(capsys):
    assert cli.main(["explain", "KeyError:", "'loss'"]) == 1
    assert "not an autograd error" in capsys.readouterr().out


def test_explain_names_only_lessons_that_exist():
    named = {lesson for symptom in symptoms.SYMPTOMS for lesson in symptom.lessons}
    assert named <= {path.stem for path in course.paths()}


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["explain", TWICE]])
def test_quick_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "autograd_pitfalls", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "autograd_pitfalls.cli" in done.stderr and " torch" not in done.stderr


def test_explain_knows_the_error_texts_in_the_readme():
    readme = (course.FOLDER.parent / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*) \| .*notebooks/(\w+)\.ipynb", readme, re.M)
    errors = [(text, lesson) for row, lesson in rows for text in re.findall(r"`(.+?)`", row)]
    errors = [(text, lesson) for text, lesson in errors if len(text.split()) > 4]
    known = [e for e in errors if any(e[1] in s.lessons for s in symptoms.matching(e[0]))]
    assert known == errors != []


def test_a_notebook_may_await_and_time_its_cells(run, tmp_path):
    sources = ["import asyncio\nawait asyncio.sleep(0)\nready = 1", f"%%time\nready\n{BROKEN}"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    assert run("mine.ipynb").findings[0]["culprit"] == {"file": "mine.ipynb", "cell": 2, "line": 5}


def test_a_program_that_swallows_the_stop_is_told_so(run, tmp_path):
    source = ENDLESS.replace("except Exception", "except").replace("10**9", "9")
    (tmp_path / "train.py").write_text(source)
    assert "caught the stop" in run("--steps", "5", "train.py").stderr


def test_under_torchrun_a_finding_does_not_end_the_other_ranks(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", "1")
    (tmp_path / "train.py").write_text(ENDLESS.replace("10**9", "9"))
    done = run("train.py")
    assert done.returncode == 0 and "Rank 1:\nnever-zeroed" in done.stderr
    assert json.loads((tmp_path / "out.rank1.json").read_text())["findings"]


SHORT = ENDLESS.replace("10**9", "6")


def write_notebook(path, *sources):
    cells = list(map(nbformat.v4.new_code_cell, sources))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def test_ignore_silences_a_kind_and_the_json_counts_it(run, tmp_path):
    (tmp_path / "train.py").write_text(SHORT)
    done = run("--ignore", "unexplained,never-zeroed", "train.py")
    assert (done.returncode, done.findings, done.json["version"]) == (0, [], 1)
    counts = {"trainable": 1, "with_gradient": 1, "in_optimizer": 1, "changed": 1}
    assert done.json["checked"] == {"passes": 6, "steps": 6, "silenced": 1, **counts}


@pytest.mark.parametrize(
    "ending",
    [
        "sys.stdout = open('log', 'w'); sys.stdout.close()",
        "sys.stderr.close(); sys.stdout = None",
        "os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 2)",
    ],
)
def test_the_report_survives_what_the_program_does_to_its_streams(run, tmp_path, ending):
    (tmp_path / "train.py").write_text(f"{SHORT}import os, sys\n{ending}\n{{}}['lr']")
    done = run("train.py", cold=True)
    assert done.findings[0]["kind"] == "never-zeroed" and "never-zeroed" in done.stderr
    assert done.returncode == 3 and "KeyError: 'lr'" in done.stderr
    assert "KeyError, which no finding here explains. It may still follow" in done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, and sends SIGTERM")
def test_sigterm_reports_and_still_ends_the_program_and_its_children(run, tmp_path):
    ending = """
import multiprocessing, os, signal, time
child = multiprocessing.get_context("fork").Process(target=signal.raise_signal, args=[15])
child.start(); child.join(); print(child.exitcode)
try:
    os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)
except BaseException:
    print("went on")
"""
    (tmp_path / "train.py").write_text(SHORT + ending)
    done = run("train.py", cold=True)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, "-15\n")
    assert done.findings[0]["kind"] == "never-zeroed" and done.stderr.count("Terminated") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="sends SIGTERM")
def test_a_programs_own_sigterm_handler_works_as_it_does_unwatched(run, tmp_path):
    ending = """
import signal
def gracefully(*given):  # as Lightning's does
    print("saving", flush=True)
    if callable(earlier):
        earlier(*given)
earlier = signal.getsignal(signal.SIGTERM)
assert signal.signal(signal.SIGTERM, gracefully) is earlier is signal.SIG_DFL
signal.raise_signal(signal.SIGTERM)
print("went on", flush=True)
signal.signal(signal.SIGTERM, earlier)
signal.raise_signal(signal.SIGTERM)
"""
    (tmp_path / "train.py").write_text(SHORT + ending)
    done = run("train.py")
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, "saving\nwent on\n")
    assert done.findings[0]["kind"] == "never-zeroed" and done.stderr.count("Terminated") == 1


def test_a_thread_that_outlives_the_script_is_named_as_unseen(run, tmp_path):
    source = "import threading\nthreading.Thread(target=threading.main_thread().join).start()"
    (tmp_path / "train.py").write_text(source)
    assert "thread was still running" in run("train.py").json["notes"][0]


def test_a_run_that_dies_unreported_leaves_no_older_json(run, tmp_path):
    (tmp_path / "out.json").write_text('{"findings": []}')
    (tmp_path / "train.py").write_text("import os; os._exit(9)")
    assert run("train.py").findings is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_forked_child_is_named_as_unseen_and_gives_no_report_of_its_own(run, tmp_path):
    (tmp_path / "train.py").write_text("import os\nif os.fork(): os.wait()")
    done = run("train.py")
    assert done.stderr.count("Checked:") == 1 and "child process" in done.json["notes"][0]


def test_json_that_cannot_be_written_is_a_wrong_call_with_the_report_intact(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "train.py").write_text("import os; os.rmdir('out')")
    done = run("--json", "out/r.json", "train.py")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "No findings" in done.stderr and "cannot write to" in done.stderr


def test_capture_hides_a_cells_output_but_not_its_error(run, tmp_path):
    cells = ["%%capture said\nprint('a')", "print(said.stdout.upper())", f"%%capture\n\n{BROKEN}"]
    write_notebook(tmp_path / "mine.ipynb", *cells)
    done = run("mine.ipynb")
    assert (done.returncode, done.stdout) == (1, "A\n\n")
    assert done.findings[0]["culprit"] == {"file": "mine.ipynb", "cell": 3, "line": 5}


def test_a_notebook_may_import_from_the_future_and_turn_the_diagnoser_on(run, tmp_path):
    cells = ["from __future__ import annotations", "%diagnose on\ndef f(a: Later): pass", SHORT]
    write_notebook(tmp_path / "mine.ipynb", *cells, "%diagnose off")
    done = run("mine.ipynb")
    assert (done.returncode, done.stdout, done.findings[0]["kind"]) == (1, "", "never-zeroed")


@pytest.mark.parametrize("packages", ["site-packages", "envs/torch/lib/site-packages"])
def test_a_line_inside_a_package_is_shown_beside_the_users(packages, run, tmp_path):
    (tmp_path / packages / "kit").mkdir(parents=True)
    (tmp_path / packages / "kit/ops.py").write_text("def bump(y):\n    y += 1\n")
    start = f"import sys; sys.path.append({packages!r}); from kit.ops import bump\n"
    (tmp_path / "train.py").write_text(start + BROKEN.replace("y += 1  # é", "bump(y)"))
    report = run("train.py").stderr.replace("\\", "/")
    assert re.search(r"^> train.py:4 +bump\(y\)", report, re.M)
    assert re.search(r"^  kit/ops.py:2 +y \+= 1 .*in a package", report, re.M)


def test_explain_reads_a_log(tmp_path, capsys):
    (tmp_path / "job.log").write_text(TWICE)
    assert cli.main(["explain", str(tmp_path / "job.log")]) == 0
    assert "06_backward_twice" in capsys.readouterr().out
