"""`diagnose --html` and `Report.save`."""

import base64
import gzip
import html
import json
import os
import re
import signal

import pytest
import torch
from torch import nn

import forked
from autograd_pitfalls import diagnose
from autograd_pitfalls.pictures.page import inert

pytestmark = pytest.mark.cpu_only

TRAIN = """import os, signal, torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        y = self.layer(x).sigmoid()  # </pre></script><img src=x>
        if step == FAULTY and self is net[5]:
            y += 1
        return x + y

net = nn.Sequential(*(Block() for _ in range(12)))
net.add_module("<img src=y>", Block())
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(9):
    optimizer.zero_grad()
    net(torch.ones(2, 4)).sum().backward()
    optimizer.step()
"""


def program(faulty=None, ending=""):
    return TRAIN.replace("FAULTY", str(faulty)) + ending


def graph_in(page):
    (packed,) = re.findall(r'<pitfalls-\w+ [^>]*data-packed="([^"]+)"', page)
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, name="train.py"):
        (tmp_path / name).write_text(source)
        command = ["autograd_pitfalls", "diagnose", *(arguments or ["--html", "out.html"]), name]
        done = forked.run_module(command, tmp_path)
        saved = tmp_path / "out.html"
        done.page = saved.read_text("utf-8") if saved.is_file() else None
        return done

    return run


def test_a_crash_gets_its_report_its_code_and_the_guilty_node(run, tmp_path):
    done = run(program(faulty=0))
    text, graph = html.unescape(inert(done.page)), graph_in(done.page)
    assert done.returncode == 1 and "> train.py:12" in text
    assert "modified by an inplace operation" in text and "self is net[5]:" in text
    guilty = graph["nodes"][graph["fault"]]
    assert (guilty["name"], guilty["module"]) == ("SigmoidBackward0", "net.5")
    assert graph["lines"][guilty["line"]][0] == "train.py, line 10:"
    assert graph["modules"]["net.5"] == "Block"

    assert "</script><img src=x>" in text
    assert not re.search("<img src=[xy]", done.page + "".join(graph["panels"].values()))
    assert str(tmp_path) not in done.page + json.dumps(graph)
    assert not re.search(r'(src|href)="(?!data:)', inert(done.page))


def test_a_graph_that_first_appears_late_has_its_lines_and_claims_no_modules(run):
    graph = graph_in(run(program(faulty=6)).page)
    guilty = graph["nodes"][graph["fault"]]
    assert graph["lines"][guilty["line"]][0] == "train.py, line 10:"
    assert {node["module"] for node in graph["nodes"]} == {None}
    assert any(box.get("label", "").startswith("net.5.layer") for box in graph["boxes"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="sends SIGTERM")
def test_a_terminated_rank_writes_a_page_of_its_own(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("RANK", "1")
    done = run(program(ending="os.chdir('..'); signal.raise_signal(signal.SIGTERM)"))
    page = (tmp_path / "out.rank1.html").read_text("utf-8")
    assert done.returncode == -signal.SIGTERM and done.page is None
    assert "No findings in 9 backward passes" in page and "Terminated" in page
    assert graph_in(page)["fault"] is None


def test_a_program_that_fails_before_any_graph_still_gets_a_page(run):
    done = run("{}['<lr>']")
    assert done.returncode == 3 and "No graph was recorded" in done.page
    assert "KeyError: &#x27;&lt;lr&gt;&#x27;" in done.page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--html", "absent/out.html"], "cannot write to"),
        (["--html", "train.html/out.html"], "cannot write to"),
        (["--html", "x" * 300 + ".html"], "cannot write to"),
        (["--html", "other.py"], "looks like a program"),
        (["--html", "train"], "must end in .html"),
        (["--html", "./train.html"], "is the program"),
        (["--json", "train.html"], "is the program"),
        (["--html", "a.html", "--json", "./a.html"], "name the same file"),
    ],
)
def test_a_bad_place_is_refused_before_the_program_runs(run, tmp_path, arguments, message):
    done = run("print('ran')", *arguments, name="train.html")
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
    assert (tmp_path / "train.html").read_text() == "print('ran')"


def test_a_late_fault_in_a_familiar_graph_keeps_its_modules(tmp_path):
    with pytest.raises(RuntimeError, match="inplace"), diagnose() as report:
        net = nn.Sequential(*(nn.Linear(2, 2) for _ in range(20)))
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for step in range(7):
            optimizer.zero_grad()
            loss = net(torch.ones(1, 2)).sum()
            if step == 6:
                net[11].weight.detach().mul_(2)
            loss.backward()
            optimizer.step()
    graph = graph_in(report.save(tmp_path / "late.html").read_text("utf-8"))
    assert graph["nodes"][graph["fault"]]["module"] == "net.11"


def test_a_write_under_a_saved_view_does_not_hang(run):
    source = """import faulthandler, torch
faulthandler.dump_traceback_later(60, exit=True)
weight = torch.ones(4, requires_grad=True)
for step in range(6):  # the sixth pass is not studied beforehand
    base = weight.sin()
    loss = base.view(2, 2).cos().sum()
    if step == 5:
        base.detach().zero_()
    loss.backward()
"""
    assert "> train.py:8" in html.unescape(run(source).page)


def test_save_refuses_another_ending_and_a_report_that_is_not_filled_in(tmp_path):
    with diagnose() as report, pytest.raises(RuntimeError, match="after the `with` block"):
        report.save(tmp_path / "early.html")
    with pytest.raises(ValueError, match=r"must end in \.html"):
        report.save(tmp_path / "train.py")
    assert not list(tmp_path.iterdir())
