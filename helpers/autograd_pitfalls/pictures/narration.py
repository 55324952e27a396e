"""One plain sentence for each step of a backward pass, and the steps that are worth a jump."""

from collections.abc import Iterable

from ..graph.nonfinite import Origin, suspect
from ..graph.recording import Recording, Step
from ..graph.values import Values
from .text import bytes_text, counted, shape_text

Tensors = Iterable[Values | None]


def first_step(recording: Recording) -> int:
    """The frame at which a stepper opens: the error's, else the first NaN's or inf's, else 0."""
    if recording.error:
        return len(recording.steps)
    forward = _step_of(recording, recording.origin) if recording.origin else 0
    if forward > 1 and _bad(recording.outputs):  # step 1 would only say that the output is spoiled
        return forward
    return _first_bad(recording)[0] or forward


def landmarks(recording: Recording) -> dict[str, int]:
    """The steps that are worth a jump, by the label of their button."""
    found = {"Error": len(recording.steps)} if recording.error else {}
    firsts, origin = dict(recording.first_seen), recording.origin
    if next(iter(firsts), "") == "NaN":  # a later inf is no news
        firsts.pop("inf", None)
    for place in (origin, origin.cause) if origin else ():
        if place:
            firsts[place.kind] = _step_of(recording, place)
    found |= {f"First {kind}": firsts[kind] for kind in ("NaN", "inf") if kind in firsts}
    return found | ({"Peak memory": recording.peak} if recording.peak else {})


def _step_of(recording: Recording, origin: Origin) -> int:
    """The opening frame tells of a node that never ran."""
    return recording.number_of.get(origin.node, 0)


def told(recording: Recording, number: int) -> str:
    """The sentence for the frame after `number` steps."""
    return sentence(recording, recording.steps[number - 1]) if number else opening(recording)


def opening(recording: Recording) -> str:
    if not recording.steps:
        return "Backward raised before any node ran."
    graph = recording.graph
    size, held = counted(len(graph.nodes), "node"), bytes_text(graph.saved_bytes)
    sizeless = any(s.bytes is None and s.state != "freed" for n in graph.nodes for s in n.saved)
    if sizeless or any(node.opaque for node in graph.nodes):
        held += ", besides what PyTorch hides"
    sentences = [f"Nothing has run yet: the graph has {size} and holds {held}."]
    if bad := _bad(recording.outputs):
        sentences.append(f"The output already holds {bad}, from the forward pass.")
    number, bad = _first_bad(recording)
    if number:
        name = recording.steps[number - 1].name
        sentences.append(f"A gradient is first seen to hold {bad} at step {number}, `{name}`.")
    if any(v and v.unseen for step in recording.steps for v in recording.gradients(step)):
        sentences.append("Some gradients could not be read in full, so a NaN may go unseen.")
    return " ".join(sentences)


def sentence(recording: Recording, step: Step) -> str:
    node = recording.graph.nodes[step.node]
    if step.outgoing is None:
        return f"`{node.name}` {_failure(recording, step)}."
    if node.leaf:
        return f"`{node.name}` {_accumulation(step, node.leaf.name)}."
    if step.hook:
        module, fired = step.hook
        if fired:
            return f"The full backward hook of `{module}` fires here."
        return f"The hook of `{module}` is skipped: no gradient came through the module's output."

    received, delivered = _bad(step.incoming), recording.delivered(step)
    if not received and _bad(delivered):
        return f"`{node.name}` {_spoiling(recording, step, _bad(delivered))}."
    sent = sum(values is not None for values in step.outgoing)
    action = "passes on " + {0: "no gradient", 1: "one gradient"}.get(sent, f"{sent} gradients")
    if received:
        action = f"receives {received}, {action}"
        action += f" with {_bad(delivered)}" if _bad(delivered) else ""
    elif _size(step.incoming) and sent and _all_zero(step.outgoing):
        action = "receives a gradient, passes on only zeros"
    if node.name == "CopySlices":
        return f"`CopySlices` {action}, through the in-place step that it wraps."
    if node.opaque:
        return f"`{node.name}` {action}, and hides what it saved."
    if not node.saved:
        return f"`{node.name}` {action}, and has no saved tensor to free."
    names = ", ".join(f"`{slot.name}`" for slot in node.saved[:3])
    more = " and more" if len(node.saved) > 3 else ""
    fate = "frees" if step.freed else "keeps"
    return f"`{node.name}` {action}, and {fate} what it saved ({names}{more})."


def _accumulation(step: Step, leaf: str) -> str:
    grad = f"`{leaf}.grad`" if leaf else "its leaf's `.grad`"
    before, received = step.old_grad, _bad(step.incoming)
    if not any(step.incoming):
        return f"receives no gradient, and leaves {grad} as it was"
    if step.frozen:
        return f"drops the gradient, since its leaf is now frozen, and leaves {grad} as it was"
    gradient = f"the gradient, {received} and all," if received else "the gradient"
    if before is None:
        return f"stores {gradient} in {grad}"
    action = f"adds {gradient} to what {grad} already held"
    if _bad([before]):
        return f"{action}, which had {_bad([before])} before this pass"
    if not received and _bad([step.grad]):
        return f"{action}, and {'that now' if step.hooked else 'the sum'} holds {_bad([step.grad])}"
    return action


def _spoiling(recording: Recording, step: Step, bad: str) -> str:
    """A node sends NaN or inf that it was not seen to receive. It is blamed only on proof."""
    saved = [tensor.values for tensor in step.saved]
    for held in ("NaN", "inf"):
        for name in (tensor.name for tensor in step.saved if suspect(tensor, held)):
            already = f"its saved `{name}` already held {held} from the forward pass"
            return f"passes on {bad}, but {already}"
    if any(values and values.unseen for values in step.incoming):
        return f"passes on {bad}, which may have been in the part of its gradient that is unseen"
    if recording.graph.nodes[step.node].opaque or any(not v or v.unseen for v in saved):
        return (
            f"receives a finite gradient and passes on {bad}. What it saved is hidden, "
            f"so the {bad} may come from the forward pass"
        )
    action = f"{'or a hook on it ' if step.hooked else ''}turns a finite gradient into {bad}"
    if earlier := _bad(recording.outputs):
        return f"{action}. The forward pass had already put {earlier} in the output"
    return action


def _first_bad(recording: Recording) -> tuple[int, str]:
    return next(((number, kind) for kind, number in recording.first_seen.items()), (0, ""))


def _bad(tensors: Tensors) -> str:
    """The worst that was seen: "NaN", "inf" or nothing."""
    spoiled = [values for values in tensors if values and not values.finite]
    return "NaN" if any(values.nans for values in spoiled) else "inf" if spoiled else ""


def _size(gradients: Tensors) -> float:
    return sum(values.norm or 0 for values in gradients if values)


def _all_zero(gradients: Tensors) -> bool:
    return all(v.norm == 0 and v.finite and not v.unseen for v in gradients if v)


def _failure(recording: Recording, step: Step) -> str:
    nodes = recording.graph.nodes
    node = nodes[step.node]
    if not step.incoming:
        return "never starts: a hook on its tensor raised"
    for slot in node.saved:
        what = f"saved `{slot.name}`" if slot.name.isidentifier() else slot.name
        if slot.state == "freed":
            return f"needs its {what}, which an earlier pass has freed"
        if slot.state == "modified":
            return f"needs its {what}, which has been overwritten in place"
    if node.opaque and "modified by an inplace operation" in str(recording.error):
        return "needs a saved tensor, hidden from the picture, which has been overwritten in place"
    for target in (nodes[i] for i in node.next if i is not None):
        if target.resized and target.leaf:
            return (
                f"computes a gradient of shape {shape_text(target.leaf.shape)}, but the "
                f"`AccumulateGrad` that it goes to expects {shape_text(target.expects)}"
            )
    return "raises an error, and the pass ends here"
