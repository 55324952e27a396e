"""`what_if`: controls that rerun an experiment."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

import ipywidgets
import torch

from ..frames import let_go, own_lines
from ..pictures.picture import Picture
from ..pictures.text import Rich, error_box, prose
from .base import Interactive

Part = str | Picture | BaseException | None


def what_if(experiment: Callable[..., Part | Iterable[Part]], **choices: Iterable[Any]) -> "WhatIf":
    """One menu for each argument of `experiment`, which runs again at every change.

    It returns what to show: sentences, pictures and errors that it caught, alone or in a list.
    """
    menus = {name: list(options) for name, options in choices.items()}
    if not menus or not all(menus.values()):
        raise ValueError("what_if() needs at least one argument, each with at least one choice")
    return WhatIf(experiment, menus)


class WhatIf(Interactive):
    def __init__(self, experiment: Callable[..., Any], choices: dict[str, list[Any]]) -> None:
        self.experiment, self.choices = experiment, choices
        # The default device belongs to a thread, and JupyterLab runs callbacks on another.
        self._device = torch.get_default_device()
        self._first = self.run(**next(self.combinations()))

    def combinations(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.choices.values()):
            yield dict(zip(self.choices, values, strict=True))

    def run(self, **choice: Any) -> Rich:
        with self._device:
            result = self.experiment(**choice)
            parts = [result] if isinstance(result, Part) else list(result)
        shown = [_rich(part) for part in parts if part is not None]
        return Rich("".join(part.html for part in shown), "\n".join(part.plain for part in shown))

    def build(self) -> list[ipywidgets.Widget]:
        view = ipywidgets.HTML(self._first.html)
        menus = {
            name: ipywidgets.Dropdown(
                options=[(str(option), position) for position, option in enumerate(options)],
                description=name.replace("_", " "),
                style={"description_width": "initial"},
                layout={"width": "max-content", "margin": "2px 16px 2px 2px"},
            )
            for name, options in self.choices.items()
        }

        def rerun(_: object) -> None:
            try:
                shown = self.run(**{n: self.choices[n][menu.value] for n, menu in menus.items()})
            except Exception as error:  # or it would vanish into JupyterLab's log
                shown = error_box(error, own_lines(error), "The experiment itself failed")
            view.value = f'<div role="status">{shown.html}</div>'

        for menu in menus.values():
            menu.observe(rerun, "value")
        return [ipywidgets.HBox(list(menus.values()), layout={"flex_flow": "row wrap"}), view]

    def static(self) -> dict[str, str]:
        settings = ", ".join(f"{name}: `{options[0]}`" for name, options in self.choices.items())
        heading = f"With {settings} (run the notebook to try the others)"
        return {
            "text/html": f"<p><i>{prose(heading)}</i></p>{self._first.html}",
            "text/plain": f"{heading}\n{self._first.plain}",
        }


def _rich(part: str | Picture | BaseException) -> Rich:
    if isinstance(part, Picture):
        return Rich(f"<div>{part.html}</div>", part.alt)
    if isinstance(part, BaseException):
        let_go(part)
        return error_box(part)
    return Rich(f'<div style="margin:4px 0">{prose(part)}</div>', part)
