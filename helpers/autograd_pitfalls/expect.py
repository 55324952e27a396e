"""Assert that a pitfall happens, and show its error without stopping the notebook."""

import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .pictures.text import error_box, show

_PATHS = sysconfig.get_paths()
_LIBRARIES = (_PATHS["stdlib"], _PATHS["purelib"], _PATHS["platlib"], str(Path(__file__).parent))


def is_library(filename: str) -> bool:
    """Whether a source file belongs to Python, an installed package or this one."""
    return (
        filename.startswith(("<frozen", "<eval_with_key"))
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


@contextmanager
def raises(
    error_type: type[BaseException] | tuple[type[BaseException], ...],
    match: str | re.Pattern[str] | None = None,
) -> Iterator[None]:
    """Expect the block to raise `error_type`, with the regular expression `match` in its text."""
    types = error_type if isinstance(error_type, tuple) else (error_type,)
    if not all(isinstance(t, type) and issubclass(t, BaseException) for t in types):
        raise TypeError(f"raises() takes an exception class like RuntimeError, not {error_type!r}")
    pattern = re.compile(match or "")
    expected = " or ".join(t.__name__ for t in types)
    try:
        yield
    except types as error:
        if not pattern.search(str(error)):
            raise AssertionError(
                f"Expected {expected} matching {pattern.pattern!r}, but it said: {error}"
            ) from error
        show(error_box(error, own_lines(error), "Raised, as this cell expects"))
        let_go(error)
    else:
        raise AssertionError(f"Expected {expected}, but nothing was raised.")
