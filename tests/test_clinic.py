"""The clinic as a learner meets it. tests/audit.py proves each case's own answers."""

import contextlib
import io
import re
import sys

import nbformat
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from audit import verdict_on
from autograd_pitfalls import course, diagnose
from autograd_pitfalls.course import progress
from autograd_pitfalls.course.sealing import seal
from autograd_pitfalls.widgets.clinic import Case, Fault, cases, counting, programs

NAMES = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "Case": Case, "Fault": Fault}
CELLS = {
    found[1]: cell.source
    for path in course.paths()
    for cell in nbformat.read(path, 4).cells
    if (found := re.search(r"^(\w+) = Case\(", cell.source, re.MULTILINE))
}
# The case and the cause of each fault that no finding or suspicion of the diagnoser marks.
BEYOND_THE_DIAGNOSER = {
    ("maze", 27),
    ("tagger", 33),
    ("walk", 31),
    ("cards", 31),
    ("experts", 35),
}
each_case = pytest.mark.parametrize("name", CELLS)


def case_in(cell):
    exec(cell, scope := dict(NAMES))
    return scope[cell.rpartition("\n")[2]]


@pytest.fixture(autouse=True)
def nothing_diagnosed(monkeypatch):
    monkeypatch.setattr(cases, "_diagnosed", set())


def report_on(source):
    with diagnose() as report, contextlib.suppress(RuntimeError, ValueError):
        programs.load(source, "program.py").main()
    return report


@each_case
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_the_diagnoser_marks_a_line_that_is_accepted_or_cannot_solve_it(name):
    case = case_in(CELLS[name])
    assert report_on(case.repaired()).findings == []
    for fault in case.faults:
        source = case.repaired(but=fault)
        report = report_on(source)
        said = report.findings or report.suspicions
        marked = [source.splitlines()[found.culprit.line - 1] for found in said]
        if (name, fault.causes[0]) in BEYOND_THE_DIAGNOSER:
            assert not any(piece in line for piece in fault.lines for line in marked)
        else:
            assert marked and all(any(piece in line for piece in fault.lines) for line in marked)


@each_case
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_line_that_a_finding_marks_is_not_cleared_without_a_word_about_that(name):
    case = case_in(CELLS[name])
    for found in report_on(case.source).findings:
        reply = repr(case.blame(f"{found.culprit.line}: 01"))
        assert "not at fault" not in reply or "`%%diagnose` marks it" in reply


def test_at_least_four_cases_take_more_than_the_diagnoser():
    assert len({name for name, _ in BEYOND_THE_DIAGNOSER} & CELLS.keys()) >= 4


@each_case
def test_hints_name_a_tool_first_and_a_lesson_last(name):
    case = case_in(CELLS[name])
    *early, last = case.hints
    assert re.search("%%diagnose|check_gradients", early[0]) and last.startswith("Lesson")
    assert "lesson" not in " ".join(early).lower()
    if case.faults:
        tool, *advice = verdict_on(case, case.source).exercise.hints
        assert "%%diagnose" in tool and len(advice) == len(case.faults)


@each_case
def test_a_cause_that_almost_fits_is_refused_with_its_own_reply(name):
    case = case_in(CELLS[name])
    for fault in case.faults:
        for cause, words in fault.near.items():
            reply = case.blame(f"{programs.line_of(case.source, fault.lines[0])}: {cause}")
            assert reply.passed is False and words in repr(reply) and reply.reread == [cause]


def test_the_answer_lists_every_line_that_is_accepted():
    assert "Line 33 (or 26, 43), cause 05." in repr(case_in(CELLS["probe"]).blame("26: 5"))


def test_the_cases_are_of_the_kinds_that_their_lessons_promise():
    kinds = {}
    for case in map(case_in, CELLS.values()):
        assert 40 <= len(case.source.splitlines()) <= 80 and "#" not in case.source
        raised = verdict_on(case, case.source).outcome.error is not None
        kinds.setdefault(case.lesson, []).append((raised, len(case.faults)))
    assert kinds["38"] == [(True, 1)] * 5
    assert sorted(kinds["39"]) == [(False, 0)] + [(False, 1)] * 4
    assert len(kinds["40"]) == 4 and {0, 3} <= {faults for _, faults in kinds["40"]}


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("tiles", {"self.body(x)": "self.body(x).clone()"}),
        (
            "letters",
            {
                "self.recency = self.log_decay.exp() * self.distance": "pass",
                "def forward": "recency = property(lambda s: s.log_decay.exp() * s.distance)\n"
                "    def forward",
            },
        ),
        ("probe", {"head(features)": "head(features.clone())"}),
        ("maze", {"* advantages(rewards)": "* advantages(rewards)[:, None]"}),
        ("forces", {"F.hardsigmoid(9 - 3 * distances)": "F.relu6(12 - 3 * distances) / 6"}),
        (
            "shapes",
            {"in model.parameters()": "in (model.heads if 'new' == task else model).parameters()"},
        ),
        (
            "sensors",
            {"belief.sample()": "belief.loc + belief.scale * torch.randn_like(belief.loc)"},
        ),
        ("codes", {"error.backward(retain_graph=True)": "", "pull.b": "(error + pull).b"}),
        ("tagger", {"=PAD)": "=PAD, reduction='sum')", "len(pieces)": "61"}),
        ("walk", {"    def look_ahead": "    @torch.no_grad()\n    def look_ahead"}),
        (
            "adapters",
            {
                "embed(tokens)": "embed(tokens).requires_grad_()",
                "(trainable, 0.2)": "(model.parameters(), 0.2)",
            },
        ),
        (
            "cards",
            {
                "-torch.inf": "-1e9",
                "rewards - values": "rewards - values.detach()",
                "advantages.square().mean()": "F.mse_loss(values, rewards)",
            },
        ),
    ],
)
def test_a_right_fix_other_than_the_solution_passes(name, edits):
    case = case_in(CELLS[name])
    verdict = verdict_on(case, programs.edited(case.source, edits))
    assert verdict.passed, str(verdict)


@pytest.mark.parametrize(
    ("name", "edits", "words", "absent"),
    [
        (
            "probe",
            {"    for _ in": "    store.features.clear()\n    for _ in"},
            "computes again",
            "every epoch",
        ),
        ("maze", {".backward()": ".backward(torch.ones(64))"}, "mean advantage", "one number"),
        (
            "tagger",
            {
                "loss = tagging_loss(model, words, tags) / len(pieces)": (
                    "losses.append(tagging_loss(model, words, tags) * (tags != PAD).sum() / 61)"
                ),
                "optimizer.zero_grad()": "optimizer.zero_grad(); losses = []",
                "        loss.backward()": "    for loss in losses: loss.backward()",
            },
            "every piece's graph is in memory",
            "- chance of each tag",
        ),
        (
            "adapters",
            {"= filter(": "= [*filter(", "model.parameters())": "model.parameters())]"},
            "line 52's fault",
            "yours False",
        ),
    ],
)
def test_a_wrong_repair_is_told_only_what_is_true_of_it(name, edits, words, absent):
    case = case_in(CELLS[name])
    verdict = verdict_on(case, programs.edited(case.source, edits))
    assert not verdict.passed and words in repr(verdict) and absent not in repr(verdict)


def test_a_graph_that_is_spent_or_dropped_does_not_count_as_held():
    layer, x = torch.nn.Linear(1, 1), torch.ones(1)
    with counting.counted() as calls:
        spent = layer(x)
        spent.backward()
        layer(x).item()
        (layer(x) + layer(x)).backward()
    assert (calls["Linear"], calls.held["Linear"]) == (4, 2)


def test_the_bfloat16_average_loses_some_of_its_updates_as_the_answer_says():
    case, lost = case_in(CELLS["experts"]), []
    program = case.program
    follow = program.Average.follow

    def flat(module):
        return torch.nn.utils.parameters_to_vector(module.parameters())

    def watched(average, model):
        ours = average.model.experts
        before = flat(ours)
        follow(average, model)
        lost.append((flat(ours) == before) & (before != flat(model.experts).bfloat16()))

    program.Average.follow = watched
    program.main()
    assert torch.stack(lost).any() and "some to nothing" in case.faults[1].why


@each_case
def test_a_sealed_case_is_the_same_case_with_no_answer_in_sight(name):
    plain, sealed = case_in(CELLS[name]), case_in(seal(CELLS[name]))
    assert (sealed.source, sealed.faults, sealed.hints) == (plain.source, plain.faults, plain.hints)
    readable = re.sub(r'(?m)^ +"[\w+/=]+"\n|^#.*\n', "", seal(CELLS[name]))
    assert readable == f"{name} = Case.unseal(\n)\n{name}"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("healthy", "Reread 26_"),
        ("48: 10", "where the damage is noticed"),
        ("23: 4", "its cause is not 04.\nReread 04_zero_grad"),
        ("23: 10, 1: 13", "Line 1 is not at fault.\nReread 13_"),
        ("99: 10", "no line 99"),
        ("23: 26", "not among the causes"),
        *((answer, "line: cause") for answer in ("", "23", "23: 10 <b>", {23: 10}, None)),
    ],
)
def test_a_wrong_diagnosis_says_what_to_do_and_keeps_the_answer(answer, words):
    case = case_in(CELLS["tiles"])
    reply = case.blame(answer)
    assert not reply.passed and words in repr(reply)
    assert "The causes" in reply._repr_html_() and "saved its result" not in reply._repr_html_()
    assert "once the diagnosis" in repr(case.check(lambda: None))


def test_a_partial_diagnosis_and_a_partial_repair_are_told_that_more_is_left():
    case = case_in(CELLS["cards"])
    assert "right.\nThere is more to find" in repr(case.blame("40: 15"))
    assert case.blame(" 49:31; 40 : 15, 41: 15 ").passed
    assert "line 49's fault" in repr(verdict_on(case, case.repaired(but=case.faults[1])))


def test_a_repair_of_one_fault_in_three_is_told_of_the_other_two():
    case = case_in(CELLS["experts"])
    verdict = verdict_on(case, programs.edited(case.source, case.faults[0].fix))
    assert re.findall(r"line (\d+)'s fault", repr(verdict)) == ["35", "52"]


def test_a_learner_experiments_diagnoses_and_repairs(tmp_path, monkeypatch):
    def run(cell):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            shell.run_cell(cell, store_history=True).raise_error()
        return printed.getvalue()

    def repair(source):
        return run(f"{source}\nprint(verdict := walk.check(main))")

    (tmp_path / f"{progress.START}.ipynb").touch()
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "39.ipynb"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell(user_ns=dict(NAMES), config=Config(HistoryManager={"enabled": False}))
    run(first := seal(CELLS["walk"]))
    listed, fixed = shell.user_ns["walk"].source, "\n\n" + shell.user_ns["walk"].repaired()
    assert repair(listed).startswith("A repair is judged once")
    assert re.search("chances: 0.167.*\nA repair is judged once", repair(fixed))
    assert "Diagnosed." in run('print(walk.blame("32: 31"))')
    run(first)
    assert "Not yet.\n- This behaves like the program as it is listed" in repair(listed)
    assert not list(tmp_path.glob(".solved*"))
    assert "Solved." in repair(fixed)
    assert shell.user_ns["verdict"].news.endswith("still to solve: 1, 2, 3, 4.")


def test_the_answer_can_be_asked_for_and_a_healthy_program_then_passes_as_it_is():
    case = case_in(CELLS["codes"])
    assert "It is healthy" in repr(case.reveal()) and case.check(case.program.main).passed


def test_a_piece_must_name_one_place():
    with pytest.raises(ValueError, match="occurs 2 times"):
        programs.edited("x = 1\nx = 2", {"x =": "y ="})
