"""Timing a call on a machine that is doing other things too."""

from __future__ import annotations

import time
from collections.abc import Callable

_CALLS = 50  # five calls of a quick model all fit into one burst of another program
_ENOUGH_SECONDS = 2.0


def best_time(call: Callable[[], object]) -> float:
    """The shortest time of several calls. Other load on the machine can only make a call slower."""
    times: list[float] = []
    while len(times) < _CALLS and sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
