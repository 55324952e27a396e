"""`replay`: step through a real backward pass."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import ipywidgets
import torch
from torch.autograd.graph import GradientEdge

from ..graph.names import Names
from ..graph.recording import Recording, Step, record
from ..graph.values import Values
from ..pictures import narration
from ..pictures.film import Film
from ..pictures.text import RED, bytes_text, error_box, error_text, pre, prose, values_text
from .base import Interactive

_HEIGHT = 500  # pixels: what JupyterLab leaves under the controls on a 720-pixel screen
_SMALLEST_SCALE = 0.8
_MOST_LISTED = 14


def replay(
    output: Any,
    names: Names = None,
    *,
    gradient: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> "Stepper":
    """Run `output.backward(...)`, and return a stepper through what happened.

    An error in the pass is not raised: it is in `.error`, and shown beside the guilty node.
    """
    if isinstance(inputs, torch.Tensor | GradientEdge):
        inputs = [inputs]
    elif inputs is not None:
        inputs = list(inputs.values() if isinstance(inputs, Mapping) else inputs)
    options = {"retain_graph": retain_graph, "create_graph": create_graph, "inputs": inputs}
    return Stepper(record(output, names, grad_tensors=gradient, **options))


class Stepper(Interactive):
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.steps = recording.steps
        self.error = recording.error

    @cached_property
    def film(self) -> Film:
        return Film(self.recording)

    def build(self) -> list[ipywidgets.Widget]:
        last = len(self.steps)
        first = last if self.error else 0
        self.slider = slider = ipywidgets.IntSlider(first, 0, last, description="Step")
        slider.style.description_width = "initial"
        play = ipywidgets.Play(value=first, max=last, interval=1500, show_repeat=False)
        ipywidgets.link((slider, "value"), (play, "value"))
        view = ipywidgets.HTML(self.frame(first))
        slider.observe(lambda change: setattr(view, "value", self.frame(change.new)), "value")

        def button(label: str, move: int) -> ipywidgets.Button:
            made = ipywidgets.Button(description=label, layout={"width": "90px"})
            made.on_click(lambda _: setattr(slider, "value", slider.value + move))
            return made

        return [ipywidgets.HBox([button("Previous", -1), button("Next", 1), play, slider]), view]

    def frame(self, number: int) -> str:
        """The HTML that is shown after `number` steps."""
        layout = self.film.layout
        scale = min(1, max(_HEIGHT / layout.height, _SMALLEST_SCALE))
        width, height = layout.width * scale, layout.height * scale
        # A picture too tall to fit scrolls by half a window at a time, after the running node.
        wanted = round(self.film.centre(number) * scale / (_HEIGHT / 2) - 1) * _HEIGHT / 2
        hidden = max(0, min(wanted, height - _HEIGHT))
        svg = self.film.svg(number, _plain(self._sentence(number)))
        size = f"display:block;width:{width:.0f}px;height:{height:.0f}px;margin-top:-{hidden:.0f}px"
        svg = svg.replace("<svg ", f'<svg style="{size}" ', 1)
        words = "".join(self._words(number))
        if height > _HEIGHT + 1:
            words += "<div><i>The picture is taller than its window, and follows along.</i></div>"
        # A fixed height, so that the page does not jump as the words change.
        beside = f"flex:1 1 200px;overflow:auto;height:{min(max(height, 400), _HEIGHT):.0f}px"
        return (
            '<div style="display:flex;flex-wrap:wrap;gap:14px;align-items:flex-start">'
            f'<div style="max-height:{_HEIGHT}px;overflow:hidden">{svg}</div>'
            f'<div role="status" style="{beside}">{words}</div></div>'
        )

    def static(self) -> dict[str, str]:
        last = len(self.steps)
        lines = [f"{n}. {_plain(self._sentence(n))}" for n in range(1, last + 1)]
        if last > _MOST_LISTED:
            lines[4:-8] = [f"… {last - 12:,} more steps …"]
        if self.error:
            lines.append(error_text(self.error))
        heading = "The backward pass, at its last step:" if last else self._sentence(0)
        caption = (heading, *lines)
        svg = self.film.svg(last, _plain(self._sentence(last)), caption)
        return {"image/svg+xml": svg, "text/plain": "\n".join(caption)}

    def _sentence(self, number: int) -> str:
        if not number:
            return narration.opening(self.recording)
        return narration.sentence(self.recording, self.steps[number - 1])

    def _words(self, number: int) -> Iterator[str]:
        yield f"<b>Step {number} of {len(self.steps)}</b>"
        yield f'<div style="margin:4px 0 8px">{prose(self._sentence(number))}</div>'
        if self.error and number == len(self.steps):
            yield error_box(self.error, heading="The error").html
        if number:
            step = self.steps[number - 1]
            held, total = step.bytes_held, self.recording.graph.saved_bytes
            meter = f'<meter value="{held}" max="{total or 1}" style="width:100%"></meter>'
            yield f"<div>Saved tensors still hold {bytes_text(held)}.{meter}</div>"
            yield from (_gradient(label, values) for label, values in self._gradients(step))

    def _gradients(self, step: Step) -> Iterator[tuple[str, Values | None]]:
        nodes = self.recording.graph.nodes
        node = nodes[step.node]
        for values in step.incoming[:4]:
            yield "Gradient in", values
        sent = zip(node.next, step.outgoing or (), strict=False)
        for target, values in [(nodes[i], values) for i, values in sent if i is not None][:6]:
            name = target.leaf.name if target.leaf and target.leaf.name else target.name
            yield f"Gradient out, to `{name}`", values
        if node.leaf and step.outgoing is not None:
            yield f"`{node.leaf.name}.grad` is now", step.grad


def _gradient(label: str, values: Values | None) -> str:
    mark = f'<b style="background:{RED};color:#fff;padding:0 3px">\\g<0></b>'
    return f"<div>{prose(label)}{re.sub('NaN|-?inf', mark, pre(values_text(values)))}</div>"


def _plain(sentence: str) -> str:
    return sentence.replace("`", "")
