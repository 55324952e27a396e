"""Every lesson: under nbmake, on the mock accelerator, as released, and as stored.

Running lessons is most of the suite's time, so each run carries all the proofs that it can.
"""

import os
import re
import tarfile
import xml.etree.ElementTree as ET
from pathlib import Path

import nbformat
import pytest
import torch
from nbmake.nb_run import NotebookRun

import forked
import outputs
import reruns
from autograd_pitfalls import course
from autograd_pitfalls.diagnosis import rules

SECTIONS = [
    "The situation",
    "Reproduce",
    "Look",
    "Why",
    "The tempting fix",
    "The fix",
    "In your own code",
    "Your turn",
    "Take away",
]
OWN_SHAPE = {"28", "38", "39", "40"}  # the engine and the clinic
AUDIT = str(Path(__file__).parent / "audit.py")
with tarfile.open(Path(__file__).parent / "released" / "my-lessons-843bd78.tar.xz") as archive:
    RELEASED = {
        Path(member.name).stem: archive.extractfile(member).read().decode()
        for member in archive
        if Path(member.name).match("[0-9]*.ipynb")
    }
# From the same seed, a GPU draws other numbers than the CPU.
OTHER_STREAM = "import torch\ntorch.manual_seed = lambda n, seed=torch.manual_seed: seed(n + 101)\n"

each_lesson = pytest.mark.parametrize("path", course.paths(), ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def text_of(notebook, cell_type):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == cell_type)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def sources(notebook):
    return [cell.source for cell in notebook.cells if cell.cell_type == "code"]


def audit_of(notebook):
    starters = [cell.source.rpartition("\n")[0] for cell in tagged(notebook, "exercise")]
    return f"import runpy; runpy.run_path({AUDIT!r})['audit']({starters!r})"


def stale_cells(notebook):
    return [
        position
        for position, cell in enumerate(notebook.cells)
        if cell.cell_type == "code" and cell.metadata.get("digest") != outputs.digest(cell)
    ]


def wording(cell):
    """What a cell shows, less torch's build, and the numbers, which vary between processors."""
    printed = "".join(output.get("text", "") for output in cell.outputs)
    shown = [output.get("data", {}).get("text/plain", "") for output in cell.outputs]
    text = re.sub(r"(torch \d[\w.]*)\+[\w.]+", r"\1", " ".join([printed, *shown]))
    return re.sub(r"([\s\d.,+-]|(?<=\d)e[+-])+", " ", text).strip()


@pytest.mark.parametrize("build", ["", "+cu130", "+rocm7.1", "+git1a2b3c"])
def test_wording_leaves_out_torchs_build_and_numbers_but_no_word(build):
    def cell(*pieces):
        return nbformat.v4.new_code_cell(
            outputs=[nbformat.v4.new_output("stream", text=p) for p in pieces]
        )

    stored = wording(cell("torch 2.13.0+cpu on cpu, loss 1.5e-03"))
    assert wording(cell(f"torch 2.13.0{build} on c", "pu, loss 0.0016")) == stored
    assert wording(cell(f"torch 2.13.0{build} on cpu, loss nan")) != stored


@each_lesson
def test_stored_outputs_were_made_from_this_source(path):
    assert stale_cells(read(path)) == [], "run `make outputs`"


def test_an_edit_to_a_source_or_an_output_makes_it_stale():
    notebook = read(course.paths()[0])
    first, second, *_ = [i for i, cell in enumerate(notebook.cells) if cell.get("outputs")]
    notebook.cells[first].source += "\nprint(1)"
    notebook.cells[second].outputs.clear()
    assert stale_cells(notebook) == [first, second]


@each_lesson
def test_nbmake_runs_it_and_it_shows_what_is_stored_however_often(path, device, tmp_path):
    stored, notebook = read(path), read(path)
    # A GPU need not give the same digits twice.
    again = reruns.repeats(stored) if device.type == "cpu" else []
    notebook.cells += [nbformat.v4.new_code_cell(audit_of(stored)), *again]
    nbformat.write(notebook, tmp_path / path.name)
    result = NotebookRun(tmp_path / path.name, default_timeout=300).execute()
    assert not result.error, result.error.trace

    fresh = result.nb.cells[: len(stored.cells)]
    assert f"on {device}\n" in "".join(output.get("text", "") for output in fresh[1].outputs)
    # The exercise's cell is allowed to raise, for the learner's sake. Ours must not.
    assert [o for cell in fresh for o in cell.get("outputs", []) if o.output_type == "error"] == []
    assert not (faults := list(reruns.differences(result.nb))), "\n".join(faults)
    made_with = stored.cells[1].outputs[0].text.split()[1].partition("+")[0]
    if device.type == "cpu" and made_with == torch.__version__.partition("+")[0]:
        for i in (i for i, cell in enumerate(fresh) if cell.cell_type == "code"):
            now, then = wording(fresh[i]), wording(stored.cells[i])
            assert now == then, f"cell {i} differs from what is stored: run `make outputs`"


@each_lesson
def test_no_cell_depends_on_which_other_ran_last(path):
    assert list(reruns.borrowings(read(path))) == []


@each_lesson
def test_it_runs_on_the_mock_with_other_random_numbers(path, with_and_without_float64, tmp_path):
    def run(environment):
        cells = [OTHER_STREAM, *sources(read(path)), audit_of(read(path))]
        assert "on mock:0\n" in forked.run_cells(cells, tmp_path, environment)

    with_and_without_float64(run)


@pytest.mark.parametrize("name", sorted(RELEASED))
def test_a_learners_copy_from_the_release_still_runs(name, tmp_path):
    cells = sources(nbformat.reads(RELEASED[name], as_version=4))
    environment = os.environ | {"AUTOGRAD_PITFALLS_DEVICE": "cpu"}
    assert "on cpu\n" in forked.run_cells(cells, tmp_path, environment)


@each_lesson
def test_stored_outputs_read_well_without_a_kernel(path):
    notebook = read(path)
    assert "widgets" not in notebook.metadata
    for output in (o for cell in notebook.cells for o in cell.get("outputs", [])):
        assert output.output_type != "error" and output.get("name") != "stderr"
        data = output.get("data", {})
        text = output.get("text") or data["text/plain"]
        assert not re.search(r"0x[0-9a-f]{6}|site-packages|ipykernel_\d|/tmp/", text)
        if "image/svg+xml" in data:
            width = ET.fromstring(data["image/svg+xml"]).get("width")
            assert float(width.removesuffix("pt")) * (4 / 3 if "pt" in width else 1) <= 860, text


@pytest.mark.parametrize("lesson", course.lessons(), ids=lambda lesson: lesson.name)
def test_it_has_the_shape_of_a_lesson(lesson):
    notebook = read(lesson.path)
    prose, code = text_of(notebook, "markdown"), text_of(notebook, "code")
    assert prose.startswith(f"# {lesson.name[:2]} · ")
    assert lesson.minutes <= (60 if lesson.number in OWN_SHAPE else 25)
    for line in ("**You will be able to**", "**Read first:**", "**Versions:**", "**Next:**"):
        assert line in prose
    hidden = tagged(notebook, outputs.COLLAPSED)
    assert tagged(notebook, "exercise") == tagged(notebook, "raises-exception") != []
    for cell in notebook.cells:  # the source of these gives the answer away
        if cell.cell_type == "code" and re.search(r"\b(predict|exercise)\(", cell.source):
            assert cell in hidden
    if lesson.number in OWN_SHAPE:
        return
    assert "predict(" in code and "exercise(" in code and "(GLOSSARY.md#" in prose
    titles = re.findall(r"^## (.+)", prose, re.M)
    assert titles[-1] == "Take away" or titles[-2:] == ["Take away", "Going deeper"]
    headings = iter(heading.partition(":")[0] for heading in titles)
    primer = lesson.name.startswith("00")  # it has no single fault to reproduce
    wanted = [
        s
        for s in SECTIONS
        if not primer or s not in ("Reproduce", "Why", "The tempting fix", "In your own code")
    ]
    assert [section for section in wanted if section in headings] == wanted
    assert re.search(r"make_dot\(.*?show_saved=True", code, re.DOTALL) and "draw(" in code
    assert "replay(" in code
    if not primer:
        stored = [
            o.data["text/plain"]
            for c in notebook.cells
            if "%%diagnose" in c.source
            for o in c.get("outputs", [])
            if "data" in o
        ]
        assert stored, "it must show what the diagnoser says"
        if lesson.name in {k.lesson for k in rules.kinds() if k.name != "unexplained"}:
            assert any(f"Lesson   {lesson.name}" in text for text in stored), "of its own bug"


@each_lesson
def test_its_links_lead_somewhere(path):
    prose = text_of(read(path), "markdown")
    terms = re.findall(r"^### (.+)", course.GLOSSARY.read_text("utf-8"), re.M)
    assert set(re.findall(r"GLOSSARY.md#([^)]+)", prose)) <= {t.replace(" ", "-") for t in terms}
    links = re.findall(r"\]\((?!https?://)([^)#]+)", prose)
    assert links and [link for link in links if not (path.parent / link).exists()] == []


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="the lesson says this of torch 2.13")
def test_lesson_20_is_right_about_the_second_derivative_of_cdist():
    def penalise(count, p):
        x = torch.linspace(1, 2, 2 * count, device="cpu").view(count, 2).requires_grad_()
        distances = torch.cdist(x, x.new_zeros(3, 2), p=p)
        torch.autograd.grad(distances.sum(), x, create_graph=True)[0].square().sum().backward()

    penalise(26, p=2)
    for count, p in [(25, 2), (26, 3)]:
        with pytest.raises(NotImplementedError, match="_cdist_backward"):
            penalise(count, p)
