"""The oldest torch that the helpers work with."""

import re

OLDEST_TORCH = (2, 10)  # older ones may not let a saved tensor be read without unpacking it


def require_torch() -> None:
    import torch

    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise ImportError(
            f"Autograd Pitfalls needs torch {oldest} or newer, and this is torch "
            f'{torch.__version__}. Upgrade it: python -m pip install "torch>={oldest}"'
        )
