"""What the widgets have in common."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import ipywidgets

_STYLE = """<style>
.pitfalls .widget-html-content { line-height: 1.45; font-size: var(--jp-content-font-size1, 14px);
  min-width: 0; }
.pitfalls .widget-html-content code, .pitfalls .widget-html-content pre {
  font-family: var(--jp-code-font-family, monospace); font-size: 13px; }
.pitfalls :focus-visible { outline: 3px solid var(--jp-brand-color1, #1976d2) !important; }
.pitfalls .option { white-space: normal; text-align: left; line-height: 1.4; padding: 6px 10px;
  font-size: var(--jp-content-font-size1, 14px); }
</style>"""


class Interactive(ABC):
    """Displays as a widget where there is a kernel, and as `static()` where there is none."""

    @abstractmethod
    def build(self) -> list[ipywidgets.Widget]:
        """The rows of the widget."""

    @abstractmethod
    def static(self) -> dict[str, str]:
        """A MIME bundle, with at least text/plain."""

    @cached_property
    def widget(self) -> ipywidgets.VBox:
        style = ipywidgets.HTML(_STYLE, layout={"display": "none"})
        return ipywidgets.VBox([*self.build(), style]).add_class("pitfalls")

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        return {**self.static(), "application/vnd.jupyter.widget-view+json": view}

    def __repr__(self) -> str:
        return self.static()["text/plain"]
