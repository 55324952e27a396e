"""Lesson 28 as a learner works it: answers that are not the lesson's own become the engine."""

import os
import re

import nbformat

import forked
from autograd_pitfalls import course

RIGHT = [
    """
def record(op, inputs, needed):
    if all(t.node is None for t in inputs):
        return None
    saved = tuple(engine.SavedTensor(t.storage) for t in needed)
    return Node(op, tuple(t.node for t in inputs), saved, inputs[0].shape)
""",
    """
def rule(node, grad, saved):
    slopes = {"add": [1, 1], "mul": saved[::-1], "exp": saved, "sum": [np.ones(node.shape)]}
    return [grad * slope for slope in slopes[node.op]]
""",
    """
def accumulate(leaf, grad):
    leaf.grad = grad + (0 if leaf.grad is None else leaf.grad)
""",
    """
def backward(root, grad, retain_graph):
    order = []
    def visit(node):
        if node and node not in order:
            for edge in node.edges:
                visit(edge)
            order.append(node)
    visit(root)
    grads = {root: grad}
    for node in reversed(order):
        for edge, part in zip(node.edges, engine.run(node, grads[node], retain_graph)):
            if edge:
                grads[edge] = grads[edge] + part if edge in grads else part
""",
    """
def run(node, grad, retain_graph):
    if node.op == "leaf":
        engine.accumulate(node.leaf, grad)
        return []
    if None in node.saved:
        raise RuntimeError("gone for good")
    sent = engine.rule(node, grad, [t.unpack() for t in node.saved])
    if not retain_graph:
        node.saved = [None] * len(node.saved)
    return sent
""",
    """
class SavedTensor:
    def __init__(self, storage):
        self.kept, self.at = storage, storage.version
    def unpack(self):
        if self.kept.version > self.at:
            raise RuntimeError("written over")
        return self.kept.values
""",
]
RECURSIVE = """
def backward(root, grad, retain_graph):
    sent = engine.run(root, grad, retain_graph)
    for i, edge in enumerate(root.edges):
        if edge:
            backward(edge, sent[i], retain_graph)
"""


def work_through(answers, folder, afterwards=lambda cells: []):
    """What the lesson shows with these in its exercises' cells. No cell may raise."""
    (path,) = (path for path in course.paths() if path.name.startswith("28_"))
    answers, cells = iter(answers), []
    for cell in nbformat.read(path, as_version=4).cells:
        if "exercise" in cell.metadata.get("tags", []):
            cells.append(next(answers) + cell.source.splitlines()[-1])
        elif cell.cell_type == "code":
            cells.append(cell.source)
    environment = os.environ | {"AUTOGRAD_PITFALLS_DEVICE": "cpu"}
    return forked.run_cells([*cells, *afterwards(cells)], folder, environment)


def test_the_learners_parts_raise_the_two_errors_and_outlast_a_rerun_of_the_set_up(tmp_path):
    def afterwards(cells):
        return [*cells[:3], "print('still mine:', len(yours))"]

    shown = work_through(RIGHT, tmp_path, afterwards)
    assert shown.count("is now yours") == 6
    assert "100 of 100 gradients agree" in shown
    assert "RuntimeError: gone for good" in shown and "RuntimeError: written over" in shown
    assert "still mine: 6" in shown


def test_a_learner_who_is_stuck_on_one_stage_is_told_why_and_goes_on(tmp_path):
    shown = work_through([*RIGHT[:3], RECURSIVE, *RIGHT[4:]], tmp_path)
    assert "Plain recursion runs a node once for each route" in shown
    assert "`h` used four times: yours raises `RuntimeError`, where no error is expected" in shown
    assert "in backward: sent = engine.run(root, grad, retain_graph)" in shown
    assert "engine.backward is the stand-in" in shown and shown.count("is now yours") == 5
    assert "RuntimeError: gone for good" in shown and "RuntimeError: written over" in shown


def test_a_part_that_would_break_a_later_stage_is_stopped_at_its_own(tmp_path):
    record, rule, accumulate, backward, run, saved = RIGHT
    record = record.replace("tuple(t.node", "(t.node")
    rule = rule.replace("[grad * slope for", "[(grad * slope).tolist() for")
    run = run.replace("None in node.saved", "any(t.storage is None for t in node.saved)").replace(
        "node.saved = [None] * len(node.saved)", "for t in node.saved: t.storage = None"
    )
    shown = work_through([record, rule, accumulate, backward, run, saved], tmp_path)
    assert re.findall(r"engine\.(\w+) is now yours", shown) == [
        "accumulate",
        "backward",
        "SavedTensor",
    ]
    for words in ("An iterator is used up", "joins Python lists", "relies on what is inside it"):
        assert words in shown
    assert "100 of 100 gradients agree" in shown


def test_one_rule_that_forgets_its_list_is_told_so(tmp_path):
    rule = RIGHT[1].replace(
        "    return", '    if node.op == "exp": return grad * saved[0]\n    return'
    )
    assert "a rule returns a list, even" in work_through([RIGHT[0], rule, *RIGHT[2:]], tmp_path)
