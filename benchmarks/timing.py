"""Time rivals in turn, so that a busy machine slows them alike."""

import gc
import statistics
import time
from collections.abc import Callable


def medians(*rivals: Callable[[], object], rounds: int) -> list[float]:
    """The median seconds that each takes, after one round of warming up."""
    seconds: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds + 1):
        for rival, record in zip(rivals, seconds, strict=True):
            gc.collect()
            start = time.perf_counter()
            rival()
            record.append(time.perf_counter() - start)
    return [statistics.median(record[1:]) for record in seconds]


def report(what: str, ratio: float, target: str, detail: str) -> None:
    print(f"{what:<52} {ratio:7.3g}   target {target:<9} {detail}", flush=True)
