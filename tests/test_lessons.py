"""What nbmake does not check: stored outputs, the lesson shape, links and a second device."""

import re
import xml.etree.ElementTree as ET
from pathlib import Path

import nbformat
import pytest
import torch

import outputs
from autograd_pitfalls import course

README = (course.FOLDER.parent / "README.md").read_text(encoding="utf-8")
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
AUDIT = str(Path(__file__).parent / "audit.py")
# Lessons that cannot run on the lazy device. docs/testing.md gives the same list.
NOT_ON_LAZY = {
    "23_checkpointing": "checkpoint() needs a device module, and there is no torch.lazy",
    "25_compiled_backward": "torch.compile cannot trace lazy tensors",
    "05_grad_modes": "the lazy device does not keep inference tensors apart from ordinary ones",
    "17_half_precision": "autocast does not support the lazy device",
    "12_leaves_and_views": "the lazy device mishandles the pieces of split, chunk and unbind",
    "22_hook_under_vmap": "nested torch.func transforms fail on the lazy device, hooks or not",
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


def run_and_audit(path, device, first=""):
    notebook = read(path)
    notebook.cells[1].source = first + notebook.cells[1].source
    starters = [cell.source.rpartition("\n")[0] for cell in tagged(notebook, "exercise")]
    code = f"import runpy; runpy.run_path({AUDIT!r})['audit']({starters!r})"
    notebook.cells.append(nbformat.v4.new_code_cell(code))
    outputs.execute(notebook, device)
    notebook.cells.pop()
    # The exercise's cell is allowed to raise, for the learner's sake. Ours must not.
    assert "error" not in {o.output_type for c in notebook.cells for o in c.get("outputs", [])}
    return notebook


def stale_cells(notebook):
    return [
        position
        for position, cell in enumerate(notebook.cells)
        if cell.cell_type == "code" and cell.metadata.get("digest") != outputs.digest(cell)
    ]


def wording(notebook):
    """What each cell shows, less the numbers, which differ a little between processors."""
    shown = [
        " ".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in cell.outputs)
        for cell in notebook.cells
        if cell.cell_type == "code"
    ]
    return [re.sub(r"[\s\d.,+-]+(e[+-]\d+)?", " ", text.replace("+cpu", "")) for text in shown]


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
def test_a_fresh_run_shows_what_is_stored_and_its_widgets_hold(path, device):
    stored, fresh = read(path), run_and_audit(path, str(device))
    made_with = stored.cells[1].outputs[0].text.split()[1].partition("+")[0]
    if device.type == "cpu" and made_with == torch.__version__.partition("+")[0]:
        assert wording(fresh) == wording(stored), "run `make outputs`"


@each_lesson
def test_it_runs_with_other_random_numbers_and_on_a_second_device(path):
    device = "cpu" if path.stem in NOT_ON_LAZY else "lazy:0"
    notebook = run_and_audit(path, device, first=OTHER_STREAM)
    assert notebook.cells[1].outputs[0].text.endswith(f"on {device}\n")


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
    assert prose.startswith(f"# {lesson.name[:2]} · ") and 15 <= lesson.minutes <= 25
    for line in ("**You will be able to**", "**Read first:**", "**Versions:**", "**Next:**"):
        assert line in prose
    headings = iter(heading.partition(":")[0] for heading in re.findall(r"^## (.+)", prose, re.M))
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
        own = lesson.name if lesson.name[:2] <= "25" else ""
        assert any(f"Lesson   {own}" in text for text in stored), "it must diagnose its own bug"
    hidden = tagged(notebook, outputs.COLLAPSED)
    for call in ("predict(", "exercise("):  # their source gives the answer away
        cells = [c for c in notebook.cells if c.cell_type == "code" and call in c.source]
        assert cells and all(cell in hidden for cell in cells)
    assert tagged(notebook, "exercise") == tagged(notebook, "raises-exception") != []
    assert f"notebooks/{lesson.path.name}" in README


@each_lesson
def test_its_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!https?://)([^)#]+)", text_of(read(path), "markdown"))
    assert links and [link for link in links if not (path.parent / link).exists()] == []
