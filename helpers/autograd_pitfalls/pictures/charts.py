"""Line charts in one style, legible from the back of a room and without colour."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from itertools import compress, cycle
from typing import Any

from .picture import Picture
from .text import one_line

_LINES = [("#c4320a", "-"), ("#0b62a8", "--"), ("#2b7a3d", ":"), ("#6b4fa0", "-.")]
_DIGITS = re.compile(r"(?<=\.\d\d)\d+")
_POSITION = re.compile(r' (?:[dxy]="|transform="(?:rotate|translate))[^"]*"')
_LEGEND: dict[str, Any] = {"frameon": False, "borderpad": 0, "borderaxespad": 0.3}


def chart(
    curves: Mapping[str, Sequence[float]],
    *,
    xlabel: str,
    ylabel: str,
    title: str,
    x: Sequence[float] | None = None,
    logx: bool = False,
    logy: bool = False,
) -> Picture:
    """Plot named curves. Put the faulty one first: it is drawn solid red.

    `title` states what the chart shows, and is also its text alternative.
    """
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter, MaxNLocator

    class Plain(LogFormatter):
        """0.1 and 1e-06, as Python prints them."""

        def __call__(self, value: float, pos: int | None = None) -> str:
            return super().__call__(value, pos) and f"{value:g}"

    if not curves:
        raise ValueError("chart() needs at least one curve")
    style = {"font.size": 11, "svg.fonttype": "none", "svg.hashsalt": "autograd-pitfalls"}

    # The legend goes between the title and the axes, where it covers no curve.
    columns = len(curves) if sum(len(name) + 7 for name in curves) <= 75 else 2
    extra = 0.25 * math.ceil(len(curves) / columns)  # inches

    def render(format: str) -> bytes:
        with matplotlib.rc_context(style):  # type: ignore[arg-type]
            figure = Figure(figsize=(7.4, 3.3 + extra), facecolor="white")
            axes = figure.add_axes((0.12, 0.53 / (3.3 + extra), 0.85, 2.35 / (3.3 + extra)))
            for (name, values), (colour, dashes) in zip(points.items(), cycle(_LINES)):
                steps = range(len(values)) if x is None else x
                axes.plot(steps, values, dashes, color=colour, linewidth=2.2, label=_literal(name))
            axes.set(xlabel=_literal(xlabel), ylabel=_literal(ylabel))
            axes.set(xscale="log" if logx else "linear", yscale="log" if logy else "linear")
            for axis in compress((axes.xaxis, axes.yaxis), (logx, logy)):
                axis.set(major_formatter=Plain(), minor_formatter=Plain())
            if not logx and (x is None or all(isinstance(step, int) for step in x)):
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
            axes.set_title(
                _literal(title), loc="left", fontsize=11.5, wrap=True, pad=8 + 72 * extra
            )
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, **_LEGEND)
            buffer = io.BytesIO()
            metadata = {"Date": None, "Creator": None} if format == "svg" else None
            figure.savefig(buffer, format=format, metadata=metadata)
            return buffer.getvalue()

    points = {name: [float(value) for value in values] for name, values in curves.items()}
    # A position's last digits differ between processors. Two decimals are finer than any screen.
    svg = _POSITION.sub(lambda place: _DIGITS.sub("", place[0]), render("svg").decode())
    return Picture(svg[svg.index("<svg") :], title, png=lambda: render("png"))


def _literal(text: str) -> str:
    lines = "\n".join(map(one_line, text.split("\n")))
    return lines.replace("$", r"\$")  # matplotlib reads $...$ as mathematics
