"""Wrap one attribute for a while."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from types import ClassMethodDescriptorType, FunctionType
from typing import Any

from ...graph.internals import hide_from_dynamo
from .private import dynamo_callback, set_dynamo_callback

Original = Callable[..., Any]


def _under(callback: object, function: Original, /, *args: Any, **kwargs: Any) -> Any:
    before = set_dynamo_callback(callback)
    try:
        return function(*args, **kwargs)
    finally:
        set_dynamo_callback(before)


def unpatched(function: Any) -> Any:
    """What one of our wrappers stands in for, bound or not. Anything else comes back as it is."""
    inner = function.__func__ if inspect.ismethod(function) else function
    if inspect.isfunction(inner) and inner.__globals__.get("__name__") == __name__:
        return unpatched(getattr(inner, "__wrapped__", None))
    return function


@contextmanager
def patched(
    owner: Any, name: str, around: Callable[..., Any], when: Callable[[], bool]
) -> Iterator[None]:
    """Route `owner.name(...)` through `around(original, ...)` whenever `when()` says so."""
    own, static = name in vars(owner), inspect.getattr_static(owner, name)
    kind = type(static) if isinstance(static, classmethod | staticmethod) else None
    original = static.__func__ if kind else static
    if isinstance(static, ClassMethodDescriptorType):  # a classmethod written in C
        kind = classmethod  # and, like `__func__`, it takes the class as its first argument
    attached = True  # a reference to the wrapper, taken meanwhile, outlives us

    dynamo = dynamo_callback  # the wrapper will not have our globals

    def after_a_break(*args: Any, **kwargs: Any) -> Any:
        """In compiled code. Dynamo must pass over our work, yet go on compiling the program's."""
        return _under(None, around, partial(_under, dynamo(), original), *args, **kwargs)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not (attached and when()):
            return original(*args, **kwargs)
        if dynamo() is None:
            return around(original, *args, **kwargs)
        return after_a_break(*args, **kwargs)

    hide_from_dynamo(when)
    hide_from_dynamo(wrapper, after_a_break, _under, callees=False)
    # TorchScript compiles the source of `__wrapped__`, and looks its names up in our globals.
    names = {**getattr(original, "__globals__", globals()), "__name__": __name__}
    stand_in = wraps(original)(FunctionType(wrapper.__code__, names, closure=wrapper.__closure__))
    ours = kind(stand_in) if kind else stand_in
    setattr(owner, name, ours)
    try:
        yield
    finally:
        attached = False
        if vars(owner).get(name) is ours:  # else someone has wrapped it in turn, as Dynamo does
            setattr(owner, name, static) if own else delattr(owner, name)
