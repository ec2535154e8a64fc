"""Each result's times and sizes over the nights, in a space that stops growing after two months."""

from __future__ import annotations

import base64
import warnings
from collections.abc import Sequence

import numpy as np

from harness.core.night import Key, Night

# With the unit that the page shows each in.
MEASURES = {
    "compile time": "seconds",
    "inference time": "seconds",
    "peak memory": "bytes",
    "module size": "bytes",
    "dispatches": "count",
}
RECENT = 30  # nights that have a point each; the older ones share as many points
# A point is 16 bits on a logarithmic scale, which is exact to 0.04%. Code 0 is a night with no value.
_SMALLEST, _STEPS = 1e-7, 1400


class Trends:
    def __init__(self) -> None:
        self._rows: dict[Key, int] = {}
        self._nights: list[tuple[np.ndarray, np.ndarray]] = []  # the rows, and their measures

    def add(self, night: Night) -> None:
        rows = self._rows
        measures = [
            (
                None if result.cached else result.timings.get("compile"),
                result.timings.get("inference"),
                result.peak_memory,
                result.module_size,
                result.dispatches,
            )
            for result in night.results.values()
        ]
        numbers = np.array([rows.setdefault(key, len(rows)) for key in night.results], dtype=np.int32)
        self._nights.append((numbers, np.array(measures, dtype=np.float32).reshape(-1, len(MEASURES))))

    def for_page(self, keys: Sequence[Key]) -> dict[str, object]:
        """The lines, encoded for the page.

        `points` has each point's first and last night. A line's `data` has the points of each key.
        """
        older = np.arange(max(len(self._nights) - RECENT, 0))
        periods = [list(part) for part in np.array_split(older, RECENT) if len(part)]
        periods += [[number] for number in range(len(older), len(self._nights))]
        chosen = [self._rows[key] for key in keys]
        values = np.stack([self._median(period)[chosen] for period in periods], axis=-1)
        codes = np.log(np.maximum(values, _SMALLEST) / _SMALLEST, dtype=np.float64) * _STEPS + 1
        codes = np.where(np.isfinite(codes), codes.round().clip(1, 0xFFFF), 0).astype("<u2")
        lines = [
            {"name": name, "unit": unit, "data": base64.b64encode(codes[:, number].tobytes()).decode()}
            for number, (name, unit) in enumerate(MEASURES.items())
            if codes[:, number].any()
        ]
        points = [[int(period[0]), int(period[-1])] for period in periods]
        return {"points": points, "smallest": _SMALLEST, "steps": _STEPS, "lines": lines}

    def _median(self, period: Sequence[int]) -> np.ndarray:
        block = np.full((len(period), len(self._rows), len(MEASURES)), np.nan, dtype=np.float32)
        for layer, number in zip(block, period, strict=True):
            rows, measures = self._nights[number]
            layer[rows] = measures
        if len(period) == 1:
            return block[0]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for rows with no value
            return np.nanmedian(block, axis=0)
