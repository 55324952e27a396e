"""Assert that a pitfall happens, and show its error without stopping the notebook."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .frames import let_go, own_lines
from .pictures.text import error_box, show

_ESCAPING = "It is a regular expression: for plain text, use re.escape()."


@contextmanager
def raises(
    error_type: type[BaseException] | tuple[type[BaseException], ...],
    match: str | re.Pattern[str] | None = None,
) -> Iterator[None]:
    """Expect the block to raise `error_type`, with the regular expression `match` in its text."""
    types = error_type if isinstance(error_type, tuple) else (error_type,)
    if not all(isinstance(t, type) and issubclass(t, BaseException) for t in types):
        raise TypeError(f"raises() takes an exception class like RuntimeError, not {error_type!r}")
    try:
        pattern = re.compile(match or "")
    except re.error as error:
        raise ValueError(f"match={match!r} is not valid ({error}). {_ESCAPING}") from None
    expected = " or ".join(t.__name__ for t in types)
    try:
        yield
    except types as error:
        if not pattern.search(str(error)):
            hint = f"\n{_ESCAPING}" if pattern.pattern in str(error) else ""
            raise AssertionError(
                f"Expected {expected} matching {pattern.pattern!r}, but it said: {error}{hint}"
            ) from error
        show(error_box(error, own_lines(error), "Raised, as this cell expects"))
        let_go(error)
    else:
        raise AssertionError(f"Expected {expected}, but nothing was raised.")
