"""Which line and which module are running, read from the stack without keeping anything alive."""

import inspect
import sys
import sysconfig
import traceback
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, TypeVar

_PATHS = sysconfig.get_paths()
_LIBRARIES = (_PATHS["stdlib"], _PATHS["purelib"], _PATHS["platlib"], str(Path(__file__).parent))


class Site(NamedTuple):
    """A line of the user's, with the line of an installed package that it had called into."""

    file: str
    line: int
    inside: tuple[str, int] | None = None


UNKNOWN = Site("<unknown>", 0)
Module = TypeVar("Module")


def is_library(filename: str) -> bool:
    """Whether a source file belongs to Python, an installed package or this one."""
    return (
        filename.startswith(("<frozen", "<eval_with_key"))
        or (filename == "<string>" and sys.argv[:1] != ["-c"])  # generated, as for a dataclass
        or _is_installed(filename)
    )


@lru_cache(maxsize=4096)
def _is_installed(filename: str) -> bool:
    path = Path(filename)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or any(map(path.is_relative_to, _LIBRARIES))


# Installed code that counts as the user's own: the package of `diagnose -m`.
adopted: list[str] = []
# The lines of the backward passes that are running. A GPU's thread has none of them on its stack.
passes: list[Site] = []


class _Ownership(dict[str, bool]):
    def __missing__(self, file: str) -> bool:
        self[file] = not is_library(file) or file.startswith(tuple(adopted))
        return self[file]


is_own = _Ownership()


class _Packages(dict[str, bool]):
    """Whether a file belongs to an installed package, other than PyTorch and this one."""

    def __missing__(self, file: str) -> bool:
        steps = pairwise(Path(file).parts)
        packages = [name for folder, name in steps if folder in ("site-packages", "dist-packages")]
        self[file] = bool(packages) and packages[-1] not in ("torch", "autograd_pitfalls")
        return self[file]


in_package = _Packages()
_passed_over: set[str] = set()  # files that are neither: most frames under a torch call


def here(frame: FrameType | None = None) -> Site:
    """The innermost line of the user's on the stack. It runs for every torch call."""
    frame, inside = frame or sys._getframe(1), None
    while frame is not None:
        if (file := frame.f_code.co_filename) not in _passed_over:
            if is_own[file]:
                return tuple.__new__(Site, (file, frame.f_lineno, inside))
            if not in_package[file]:
                _passed_over.add(file)
            elif inside is None:
                inside = file, frame.f_lineno
        frame = frame.f_back
    return passes[-1] if passes else UNKNOWN


def running_module(kind: type[Module], past_own: bool = True) -> Module | None:
    """The innermost module that is being called. `kind` is `nn.Module`: torch is not imported here.

    Hooks would cost time in every call, and switch off fast paths. The stack costs only when asked.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (past_own or not is_own[frame.f_code.co_filename]):
        called = frame.f_code.co_name in ("forward", "_call_impl")
        if called and issubclass(type(module := locals_of(frame).get("self")), kind):
            return module
        frame = frame.f_back
    return None


def own_lines(error: BaseException) -> list[str]:
    """The lines of a traceback that the learner wrote, outermost first, without file paths."""
    return [
        f"line {frame.lineno}{'' if frame.name == '<module>' else ' in ' + frame.name}: "
        f"{frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.line and not is_library(frame.filename)
    ]


def let_go(error: BaseException) -> None:
    """Drop an error's tracebacks, whose frames would keep tensors and their graphs alive."""
    pending: list[BaseException | None] = [error]
    while pending:
        link = pending.pop()
        if link is not None and link.__traceback__ is not None:
            link.__traceback__ = None
            pending += [link.__cause__, link.__context__]


def locals_of(frame: FrameType) -> dict[str, Any]:
    live = frame.f_locals
    copy = dict(live)
    # Before Python 3.13, reading a function's f_locals leaves a copy on its frame, which would
    # outlive `del tensor`. Empty it, unless someone besides the frame and us is using it.
    in_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if in_function and type(live) is dict and sys.getrefcount(live) <= 3:
        live.clear()
    return copy
