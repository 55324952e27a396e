"""The diagnoser on whole programs. tests/cases/README.md says how they are labelled."""

import os
import pickle
import re
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import accuracy
import disguise
import forked
import on_mock
from autograd_pitfalls.device import choose
from autograd_pitfalls.diagnosis import rules

FOLDER = Path(__file__).parent / "cases"
CASES = list(accuracy.cases(FOLDER))
GPU = str(CHOSEN) if (CHOSEN := choose().device).type == "cuda" else None
FRAMEWORKS = r"^\s*(from|import) (accelerate|lightning|opacus|peft|pyro|transformers)\b"

pytestmark = [
    pytest.mark.cpu_only,
    pytest.mark.skipif(not hasattr(os, "fork"), reason="each program runs in a forked process"),
]


class Missed(AssertionError):
    """All that a known miss excuses."""


def remark(case, label):
    found = re.search(rf"^# {label}: (.+)", case.program.read_text("utf-8"), re.M)
    return found and found[1]


def needs_frameworks(case):
    return bool(re.search(FRAMEWORKS, case.program.read_text("utf-8"), re.M))


def parameter(case):
    marks = [pytest.mark.frameworks] if needs_frameworks(case) else []
    if reason := remark(case, "known miss"):
        marks.append(pytest.mark.xfail(reason=reason, raises=Missed, strict=True))
    if (mended := remark(case, "mended in torch")) and torch.__version__ >= mended:
        marks.append(pytest.mark.skip(reason=f"it is no fault from torch {mended} on"))
    if (reason := remark(case, "only on a GPU")) and not GPU:
        marks.append(pytest.mark.skip(reason=reason))
    return pytest.param(case, id=f"{case.program.parent.name}/{case.program.stem}", marks=marks)


@pytest.fixture(scope="module")
def diagnosed():
    with ExitStack() as stack:

        @cache
        def process(device):
            environment = on_mock.environment() if device == "mock" else os.environ
            started = stack.enter_context(forked.process(environment))
            started.submit(accuracy.prepare).result()
            return started

        yield lambda path, device: process(device).submit(accuracy.diagnosed, path, device).result()


@pytest.fixture(scope="module")
def answer_to(diagnosed, tmp_path_factory, worker_id):
    """The answer to a case as it is written, on the CPU. All workers share one run of it."""
    mine = tmp_path_factory.getbasetemp()
    shared = mine if worker_id == "master" else mine.parent

    def answer(case):
        file = shared / f"answer-{CASES.index(case)}"
        with FileLock(f"{file}.lock"):
            if not file.exists():
                device = GPU if remark(case, "only on a GPU") else "cpu"
                file.write_bytes(pickle.dumps(diagnosed(case.program, device)))
            return pickle.loads(file.read_bytes())

    return answer


def is_right(case, answer):
    if case.healthy:
        return answer.quiet
    first, anywhere = answer.findings[:1], answer.findings + answer.suspicions
    return (
        answer.status == len(first)
        and (
            not case.expected.isdisjoint(first)
            if case.expected
            else case.named_in(first or anywhere)
        )
        and (not case.suspected or not case.suspected.isdisjoint(anywhere))
    )


def second_device(case):
    if needs_frameworks(case) or remark(case, "only on the CPU"):
        return "cpu"
    if GPU:
        return "cpu" if remark(case, "not on a GPU") else GPU
    return "cpu" if on_mock.why_not() or remark(case, "not on the mock") else "mock"


def gist(answer, moved_by=0):
    def unmoved(blames):
        return [(kind, at - moved_by if isinstance(at, int) else at) for kind, at in blames]

    return answer.status, unmoved(answer.findings), unmoved(answer.suspicions), answer.faults


@pytest.mark.parametrize("case", [parameter(case) for case in CASES])
def test_a_program_gets_its_answer_also_in_disguise_on_an_accelerator(
    case, answer_to, diagnosed, tmp_path
):
    answer = answer_to(case)
    assert not answer.faults, answer.printed[-3000:]
    if not is_right(case, answer):
        wanted = [tuple(blame) for blame in sorted(case.expected | case.suspected)]
        raise Missed(f"wanted {wanted}, got {gist(answer)}\n{answer.printed[-3000:]}")

    device = second_device(case)
    again = diagnosed(copy := disguise.write(case.program, tmp_path.resolve()), device)
    if (now := gist(again, moved_by=disguise.BEFORE.count("\n"))) != gist(answer):
        change = f"The answer changed from {gist(answer)} to {now} on {device}: {copy}"
        pytest.fail(f"{change}\n{again.printed[-3000:]}", pytrace=False)


@pytest.mark.parametrize("framework", [False, pytest.param(True, marks=pytest.mark.frameworks)])
def test_healthy_programs_average_under_one_suspicion(framework, answer_to):
    healthy = [case for case in CASES if case.healthy and needs_frameworks(case) == framework]
    assert sum(len(answer_to(case).suspicions) for case in healthy) < len(healthy)


def test_every_kind_has_a_case_that_needs_only_torch():
    found = [case for case in CASES if not (needs_frameworks(case) or remark(case, "known miss"))]
    shown = {blame.kind for case in found for blame in case.expected | case.suspected}
    assert {kind.name for kind in rules.kinds()} - shown == set()


def test_a_program_is_called_healthy_only_if_it_has_no_label():
    """A label with a slip in it would otherwise pass for a healthy program that is missed."""
    for case in CASES:
        called_healthy = "healthy" in f"{case.program.parent.name}/{case.program.stem}"
        assert case.healthy == called_healthy, case.program


def test_the_disguise_renames_variables_and_nothing_that_others_call_by_name():
    source = "model = f(x=1)\ndef g(model, y=model): return f'{model.z}{z}'\nz = model.z"
    renamed = "_model = f(x=1)\ndef g(model, y=_model): return f'{model.z}{_z}'\n_z = _model.z"
    assert disguise.underscored(source) == renamed
