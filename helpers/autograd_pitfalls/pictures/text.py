"""Words and numbers as the reader sees them, in HTML and in plain text."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from ..graph.model import Shape

# Only borders are coloured. Text and background come from the theme, light or dark.
RED, GREEN, GREY = "#d1342b", "#2e8b45", "#8a8f98"
_PRE = "white-space:pre-wrap;overflow-wrap:anywhere;margin:4px 0;background:none;line-height:1.35"


@dataclass(frozen=True, repr=False)
class Rich:
    """Something to show, in both forms. `html` is already escaped."""

    html: str
    plain: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.plain


def show(thing: object) -> None:
    """Display in a notebook, and print anywhere else."""
    if "IPython" in sys.modules:
        from IPython.display import display

        display(thing)
    else:
        print(thing)


def prose(text: str) -> str:
    """HTML for a sentence, in which only `backticks` have a meaning."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def pre(text: str) -> str:
    return f'<pre style="{_PRE}">{escape(text)}</pre>'


def panel(html: str, colour: str = GREY) -> str:
    style = f"border-left:4px solid {colour};padding:2px 10px;margin:4px 0;line-height:1.45"
    return f'<div style="{style}">{html}</div>'


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()


def error_box(error: BaseException, lines: Iterable[str] = (), heading: str = "Raised") -> Rich:
    body = "\n".join([*lines, error_text(error)])
    return Rich(panel(f"<b>{escape(heading)}</b>{pre(body)}", RED), f"{heading}\n{body}")


def shape_text(shape: Shape | None) -> str:
    if shape is None:
        return ""
    return "(" + ", ".join("ragged" if n is None else str(n) for n in shape) + ")"


def bytes_text(count: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return counted(count, "byte")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clip(text: str, width: int) -> str:
    """One printable line of at most `width` characters, which keeps both ends of the text."""
    text = "".join(c if c.isprintable() else " " for c in text)
    if len(text) <= width:
        return text
    head = (width - 1) // 3
    return f"{text[:head]}…{text[head - width + 1 :]}"
