"""The check for random outputs: they must look like one more run of PyTorch with another seed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harness.cases.case import PropertyCheck, Tolerance
from harness.runner.compare import compare

Run = Callable[[Sequence[Any], int], Sequence[np.ndarray]]

_DRAWS = 200
_MARGIN = 0.5  # how far a statistic may lie outside PyTorch's range, as a share of that range
_MOST_LEVELS = 16  # an element with no more distinct values than this is taken to be discrete


def distribution_check(run: Run, inputs: Sequence[Any], tolerance: Tolerance | None) -> PropertyCheck | None:
    """None if the seed makes no difference, as for dropout with probability 0 or 1."""
    first = [output.tobytes() for output in run(inputs, 0)]
    if all([output.tobytes() for output in run(inputs, seed)] == first for seed in range(1, 30)):
        return None

    def check(inputs: Sequence[Any], actual: Sequence[Any], _expected: Sequence[Any]) -> str | None:
        runs = [run(inputs, seed) for seed in range(_DRAWS)]
        for index, output in enumerate(actual):
            draws = np.stack([outputs[index] for outputs in runs])
            if problem := unlike(output, draws, tolerance):
                return f"output {index}: {problem}"
        return None

    return PropertyCheck("distributed as PyTorch's draws", check)


def unlike(actual: np.ndarray, draws: np.ndarray, tolerance: Tolerance | None = None) -> str | None:
    """How `actual` stands out from `draws`, whose first axis counts the runs."""
    if all(draw.tobytes() == draws[0].tobytes() for draw in draws):
        comparison = compare([actual], [np.asarray(draws[0])], tolerance)
        return None if comparison.ok else comparison.message
    slack = _rounding(actual.dtype)
    values, table = _real(actual[np.newaxis])[0], _real(draws)
    if np.any(~np.isfinite(values) & np.isfinite(table).all(axis=0)):
        return "NaN or infinity where PyTorch never gives one"
    values, table = (
        np.nan_to_num(values, posinf=1e300, neginf=-1e300),
        np.nan_to_num(table, posinf=1e300, neginf=-1e300),
    )
    return _impossible_value(values, table, slack) or _unusual_ranks(values, table, slack)


def _rounding(dtype: np.dtype) -> float:
    """The relative difference that two ways to compute one value may show."""
    if dtype.kind in "biu":
        return 0.0
    return 1e-4 if dtype.itemsize >= 4 else 2e-2


def _real(arrays: np.ndarray) -> np.ndarray:
    """A row of real numbers for each array."""
    if arrays.dtype.name.startswith("complex"):
        arrays = arrays.astype(np.complex128)
        arrays = np.stack([arrays.real, arrays.imag], axis=-1)
    return arrays.astype(np.float64).reshape(len(arrays), -1)


def _impossible_value(values: np.ndarray, table: np.ndarray, slack: float) -> str | None:
    """Dropout gives an element one of two values, `randint` one of a few, `exponential` none below zero."""
    if table.min() >= 0 > values.min() and table.min() < table.std():
        return f"{values.min():g} is negative, and PyTorch's values never are"
    levels = 1 + np.count_nonzero(np.diff(np.sort(table, axis=0), axis=0), axis=0)
    pool = np.unique(table)
    if levels.max() > 2 and (len(pool) > _MOST_LEVELS or table.size < 100 * len(pool)):
        return None
    allowed = pool[:, np.newaxis] if len(pool) <= _MOST_LEVELS else table
    seen = np.isclose(values, allowed, rtol=slack, atol=slack / 10).any(axis=0)
    # A rare value may be missing from PyTorch's draws, but then the element is constant in them.
    unseen = ~seen & (levels > 1)
    return f"{values[unseen][0]:g} is not a value that PyTorch gives there" if unseen.any() else None


def _unusual_ranks(values: np.ndarray, table: np.ndarray, slack: float) -> str | None:
    """Ranks each element among its draws, which needs no moments and works for any distribution."""
    statistics = []
    for index, row in enumerate([values, *table]):
        others = np.delete(table, max(index - 1, 0), axis=0)
        near = slack * (np.abs(row) + 0.1)
        below, above = (others < row - near).mean(axis=0), (others > row + near).mean(axis=0)
        rank = below - above
        outside = (below == 1) | (above == 1)
        statistics.append([rank.mean(), np.abs(rank).mean(), outside.mean(), len(np.unique(row)) / len(row)])
    ours, theirs = np.array(statistics[0]), np.array(statistics[1:])
    low, high = theirs.min(axis=0), theirs.max(axis=0)
    margin = _MARGIN * (high - low) + np.array([0.01, 0.01, 1.01 / len(values), 1.01 / len(values)])
    names = ("centre", "spread", "share of outliers", "share of distinct values")
    for name, value, least, most in zip(names, ours, low - margin, high + margin, strict=True):
        if not least <= value <= most:
            return f"its {name} is unlike that of any of {len(table)} runs of PyTorch"
    return None
