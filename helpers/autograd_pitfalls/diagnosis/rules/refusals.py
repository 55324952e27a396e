"""Calls that PyTorch refuses because of an argument's place in the graph, or how it was made."""

from collections.abc import Iterator

from ..facts import InferenceTensorUsed, RanInEvalMode, Refused, Run
from ..findings import Finding, Kind
from . import rule
from .writing import by_layer

ON_LEAF = Kind(
    "in-place-on-leaf",
    "12_leaves_and_views",
    "Put an update or initialisation under `torch.no_grad()`. In a forward pass, write to a clone.",
    "`w = w - step` runs, but `w` is then no longer a leaf and gets no `.grad`.",
    summary="A leaf that requires a gradient was overwritten while autograd was recording.",
)
TO_NUMPY = Kind(
    "numpy-needs-detach",
    "01_cut_graph",
    "To log or plot it, pass `tensor.detach().cpu().numpy()`. If the loss depends on the result, "
    "compute that with torch's operations.",
    "`detach()` on the way to the loss removes the error, and nothing before it learns.",
    summary="A tensor that requires a gradient was handed to NumPy.",
)
FLAG = Kind(
    "requires-grad-on-non-leaf",
    "02_non_leaf_grad",
    "For the same values with no graph, use `tensor.detach()`. To freeze a layer, set the flag on "
    "its parameters. To read a result's gradient, call `retain_grad()`.",
    "`detach().requires_grad_()` makes a new leaf, and nothing before it gets a gradient.",
    summary="`requires_grad` was changed on the result of an operation.",
)
DETACH_VIEW = Kind(
    "detach-in-place-on-view",
    "08_carried_state",
    "Rebind the name: `state = state.detach()`.",
    "`state.detach()` alone changes nothing, since it returns a new tensor.",
    summary="`detach_()` was called on a view.",
)
OUT = Kind(
    "out-argument",
    "10_inplace_on_saved",
    "Leave out `out=`, and use the value that the call returns.",
    "Under `no_grad` it runs, but no gradient flows back through the result.",
    summary="A call with `out=` was given a tensor that requires a gradient.",
)
RESIZE_REFUSED = Kind(
    "resize-with-gradient",
    "14_resized_parameter",
    "Use `reshape`, a slice or `F.pad`, which return a new tensor. For a parameter, make a new "
    "`nn.Parameter` and give it to the optimizer.",
    "`tensor.data.resize_()` runs, but resizes only a temporary.",
    summary="`resize_` was called on a tensor that requires a gradient.",
)
_REFUSALS = {
    "write-to-leaf": (
        ON_LEAF,
        "a leaf that requires a gradient is overwritten while autograd is recording",
        "written here",
    ),
    "numpy": (TO_NUMPY, "NumPy cannot carry this tensor's graph", "handed to NumPy here"),
    "non-leaf": (FLAG, "only a leaf's requires_grad can be changed", "changed here"),
    "detach-view": (DETACH_VIEW, "a view cannot be detached in place", "detached here"),
    "out-argument": (OUT, "a call with out= cannot record a graph", "called here"),
    "resize": (RESIZE_REFUSED, "a tensor that requires a gradient is resized", "resized here"),
}


@rule(Refused)
def refused(fact: Refused, run: Run) -> Iterator[Finding]:
    if fact.cause in _REFUSALS:
        kind, message, role = _REFUSALS[fact.cause]
        site, role = by_layer(fact.layer, fact.site, role)
        related = {"run here": fact.site, "made here": fact.made}
        yield kind.found(message, site, role, related)


COPIED = Kind(
    "deepcopy-of-non-leaf",
    "07_stale_derived_tensor",
    "Keep that tensor in a local variable, or store `tensor.detach()`. For `weight_norm`, use the "
    "one in `torch.nn.utils.parametrizations`. Or build a second model and `load_state_dict`.",
    "`copy.copy` runs, but both models then share every parameter. Detaching a tensor that the "
    "forward pass goes on to use stops what it was computed from learning.",
    summary="`copy.deepcopy` met a stored tensor that has a graph.",
)


@rule(Refused)
def deepcopy_of_non_leaf(fact: Refused, run: Run) -> Iterator[Finding]:
    if fact.cause == "deepcopy":
        message = "what is being copied holds a tensor with a graph, and only leaves can be copied"
        site, role = (fact.stored, "stored here") if fact.stored else (fact.made, "made here")
        yield COPIED.found(message, site, role, {"copied here": fact.site, "made here": fact.made})


INFERENCE = Kind(
    "inference-tensor",
    "05_grad_modes",
    "Make that tensor outside `inference_mode` (`no_grad` will do), or clone it outside.",
    "`detach()` returns another inference tensor.",
    summary="A tensor made under `inference_mode` was later saved, changed or given a gradient.",
)


@rule(InferenceTensorUsed)
def inference_tensor(fact: InferenceTensorUsed, run: Run) -> Iterator[Finding]:
    message = "a tensor made under inference_mode is later needed by autograd"
    related = {"needed here": fact.needed, "made here": fact.made}
    if fact.switch and not fact.switch.inside:
        yield INFERENCE.found(message, fact.switch, "inference_mode starts here", related)
    else:  # a framework's validation loop, say
        related["a package enters inference_mode"] = fact.switch or fact.made
        yield INFERENCE.found(message, fact.made, "made here", related)


RNN_IN_EVAL = Kind(
    "rnn-in-eval-mode",
    "05_grad_modes",
    "Call `train()` on the RNN before the forward pass, with its `dropout` set to 0 if you want "
    "none. Or run it inside `torch.backends.cudnn.flags(enabled=False)`.",
    "`train()` just before backward is too late: the forward pass has kept nothing for it.",
    summary="On a GPU, a gradient had to pass through an RNN that ran in evaluation mode.",
)


@rule(RanInEvalMode)
def rnn_in_eval_mode(fact: RanInEvalMode, run: Run) -> Iterator[Finding]:
    message = "an RNN ran in evaluation mode, in which cuDNN keeps nothing for backward"
    related = {"run here": fact.ran, "needed here": fact.raised}
    yield RNN_IN_EVAL.found(message, fact.switched, "evaluation mode is set here", related)
