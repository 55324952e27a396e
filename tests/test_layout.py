"""Imports run one way."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import autograd_pitfalls

ROOT = Path(autograd_pitfalls.__file__).parent
# A part may import from the layers above its own in this list.
LAYERS = [
    "course frames versions",
    "diagnosis.facts",
    "graph diagnosis.findings",
    "pictures diagnosis.rules",
    "device expect diagnosis.silencing diagnosis.report",
    "widgets diagnosis.capture",
    "diagnosis.checks",
    "diagnosis.session diagnosis.gradients",
    "diagnosis.magic cli",
    "__init__ __main__",
]
LAYER = {part: number for number, layer in enumerate(LAYERS) for part in layer.split()}
NEVER = {("diagnosis.capture", "diagnosis.rules"), ("diagnosis.capture", "diagnosis.report")}


def part_of(module):
    names = module.split(".")[1:]
    part = ".".join(names[: 2 if names[0] == "diagnosis" else 1])
    return "diagnosis.facts" if part.startswith("diagnosis.facts") else part


def imports():
    for path in ROOT.rglob("*.py"):
        package = ".".join(path.parent.relative_to(ROOT.parent).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = resolve_name("." * node.level + (node.module or ""), package)
                for name in node.names:
                    yield part_of(f"{package}.{path.stem}"), part_of(f"{source}.{name.name}")


def test_each_part_imports_only_from_the_layers_before_it():
    pairs = {(user, used) for user, used in imports() if user != used}
    assert ("cli", "diagnosis.session") in pairs
    assert {(user, used) for user, used in pairs if LAYER[user] <= LAYER[used]} == set()
    assert pairs & NEVER == set()


def test_the_course_helpers_never_import_the_diagnoser():
    users = {user.partition(".")[0] for user, used in imports() if used.startswith("diagnosis")}
    assert users == {"diagnosis", "cli", "__init__"}


def test_the_course_the_facts_the_rules_and_the_reports_need_no_torch():
    folders = ["frames.py", "course/*.py", "diagnosis/f*.py", "diagnosis/r*/*.py"]
    paths = [path for pattern in folders for path in ROOT.glob(pattern)]
    modules = [".".join(path.relative_to(ROOT.parent).with_suffix("").parts) for path in paths]
    names = ", ".join(module.removesuffix(".__init__") for module in modules)
    code = f"import sys; sys.modules['torch'] = None; import {names}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_the_helpers_leaves_the_slow_imports_until_they_are_needed():
    slow = "{'torch._dynamo', 'matplotlib'} & sys.modules.keys()"
    code = f"import sys; from autograd_pitfalls import *; assert not {slow}, {slow}"
    subprocess.run([sys.executable, "-c", code], check=True)
