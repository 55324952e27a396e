"""Read stack frames and tracebacks without keeping what is in them alive."""

import inspect
import sys
import sysconfig
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

_PATHS = sysconfig.get_paths()
_LIBRARIES = (_PATHS["stdlib"], _PATHS["purelib"], _PATHS["platlib"], str(Path(__file__).parent))


def is_library(filename: str) -> bool:
    """Whether a source file belongs to Python, an installed package or this one."""
    return (
        filename.startswith(("<frozen", "<eval_with_key"))
        or (filename == "<string>" and sys.argv[:1] != ["-c"])  # generated, as for a dataclass
        or any(Path(filename).is_relative_to(folder) for folder in _LIBRARIES)
        or not {"site-packages", "dist-packages"}.isdisjoint(Path(filename).parts)
    )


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
