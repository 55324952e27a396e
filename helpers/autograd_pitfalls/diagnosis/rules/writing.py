"""Writes to tensors: those that autograd notices too late, cannot follow, or never notices."""

from collections.abc import Iterator

from ..facts import (
    UNKNOWN,
    OldShapeRemembered,
    ResultChangedUnrecorded,
    Run,
    SavedTensorChanged,
    SharedMemoryWritten,
    Site,
    ViewWritten,
)
from ..findings import Finding, Kind
from . import rule

_HIDING = "Writing through `.data` removes the error and leaves the gradient wrong."
IN_PLACE = Kind(
    "modified-in-place",
    "10_inplace_on_saved",
    "Make a new tensor and return it: `x = x + y` for `x += y`, `inplace=False`, or a list and "
    "`torch.stack` for item assignment. Or write to a `clone()`, and carry on with that.",
    "`retain_graph=True` does not help. " + _HIDING,
    summary="A tensor was overwritten after a node had saved it, and backward raised.",
)
STEP_FIRST = Kind(
    "step-before-backward",
    "11_step_before_backward",
    "Compute that loss after the step. Or run both passes before either step, each with "
    "`backward(inputs=...)` naming its own parameters.",
    "`retain_graph=True` does not help, and detaching the input stops what made it from learning.",
    summary="A parameter was updated between a forward pass and its backward pass.",
)
ON_VIEW = Kind(
    "in-place-on-view",
    "12_leaves_and_views",
    "Use the out-of-place operation (`inplace=False`), or clone the view first.",
    _HIDING,
    summary="A view whose history autograd cannot rewrite was overwritten, or its base was.",
)
HIDDEN = Kind(
    "hidden-write",
    "13_hidden_writes",
    "Compute a new tensor with ordinary operations, or move the write to after backward.",
    "That nothing raises proves nothing: `.data` and saved-tensor hooks switch the check off.",
    summary="A tensor in the graph changed unseen by autograd, so the gradient is wrong.",
)
RESIZED = Kind(
    "resized-parameter",
    "14_resized_parameter",
    "Resize with `set_` under `no_grad`, or make a new `nn.Parameter`. Either way clear its "
    "`.grad`, and cut the optimizer's state to match.",
    "Clearing `.grad` is not enough: the old graph and the optimizer both remember the shape.",
    ("hidden-write", "modified-in-place"),
    summary="A parameter changed shape, and a graph, `.grad` or an optimizer kept the old one.",
)
_VIEWS = {
    "hook": "a full backward hook made",
    "function": "came from a custom Function",
    "several": "is one of several from one call",
    "no_grad": "was made under no_grad",
    "inference_mode": "was made under inference_mode",
}
_HOLDERS = {
    "graph": "an old graph still expects",
    "grad": "its `.grad` still has shape",
    "optimizer": "the optimizer's state for it still has shape",
}


def by_layer(layer: Site | None, site: Site, role: str) -> tuple[Site, str]:
    """A layer's write is put where the layer was made, since the line that runs it is innocent."""
    return (layer, "inplace=True is set here") if layer else (site, role)


@rule(SavedTensorChanged)
def saved_tensor_changed(fact: SavedTensorChanged, run: Run) -> Iterator[Finding]:
    related = {"overwritten here": fact.written, "saved here": fact.saved}
    related["needed here"] = fact.needed
    site, role = by_layer(fact.layer, fact.called or fact.written, "overwritten here")
    if fact.noticed:
        kind = STEP_FIRST if fact.is_parameter else IN_PLACE
        message = f"{fact.name} changed while {fact.operation} still needed it"
        if fact.layer == UNKNOWN:
            message += f": a {fact.how} layer has inplace=True"
        yield kind.found(message, site, role, related, node=fact.node)
        return
    name = fact.name
    if fact.how == "batch_norm":
        name, role = "a running statistic", "updated by a forward pass in training mode here"
    elif fact.how == "numpy":
        role = "shared with NumPy here"
        for write in run.all(SharedMemoryWritten):
            if write.saved == fact.saved:
                site, role = write.site, "overwritten from outside torch here"
    harm = "the gradient is wrong" if fact.certain else "some kernels then give a wrong gradient"
    message = f"{name} changed after {fact.operation} saved it, unseen by the version check: {harm}"
    yield HIDDEN.found(message, site, role, related, node=fact.node, suspected=not fact.certain)


@rule(ResultChangedUnrecorded)
def result_changed_unrecorded(fact: ResultChangedUnrecorded, run: Run) -> Iterator[Finding]:
    if not fact.quantised:  # that would be a straight-through estimator
        message = "a result is changed unrecorded, so the gradient skips that step"
        related = {"made here": fact.made, "used here": fact.used}
        yield HIDDEN.found(message, fact.written, "changed here", related)


@rule(ViewWritten)
def in_place_on_view(fact: ViewWritten, run: Run) -> Iterator[Finding]:
    message = f"autograd cannot follow a write to this view, which {_VIEWS[fact.view]}"
    site, role = by_layer(fact.layer, fact.written, "written here")
    yield ON_VIEW.found(message, site, role, {"raised here": fact.raised})


@rule(OldShapeRemembered)
def resized_parameter(fact: OldShapeRemembered, run: Run) -> Iterator[Finding]:
    effect = f"{_HOLDERS[fact.holder]} {list(fact.shape)}"
    message = f"{fact.name or 'a parameter'} changed shape, and {effect}"
    yield RESIZED.found(message, fact.resized, "resized here", {"noticed here": fact.noticed})
