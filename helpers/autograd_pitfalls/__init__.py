"""Helpers for the Autograd Pitfalls course. The reference is docs/helpers.md."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .device import setup as setup
    from .expect import raises as raises
    from .graph.walk import snapshot as snapshot
    from .pictures.charts import chart as chart
    from .pictures.drawing import draw as draw
    from .widgets.exercises import exercise as exercise
    from .widgets.experiments import what_if as what_if
    from .widgets.prediction import predict as predict
    from .widgets.stepper import replay as replay

# Each name is imported on first use, so that importing the package does not import torch.
_HOMES = {
    "setup": ".device",
    "raises": ".expect",
    "snapshot": ".graph.walk",
    "draw": ".pictures.drawing",
    "chart": ".pictures.charts",
    "replay": ".widgets.stepper",
    "predict": ".widgets.prediction",
    "exercise": ".widgets.exercises",
    "what_if": ".widgets.experiments",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__


if "IPython" in sys.modules:
    import_module(".pictures.torchviz_display", __name__).install()
