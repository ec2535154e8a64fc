"""The check for random outputs: they must look like one more run of PyTorch with another seed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harness.core.case import PropertyCheck, Tolerance
from harness.core.compare import compare

Run = Callable[[Sequence[Any], int], Sequence[np.ndarray]]

_DRAWS = 200
_DEVIATIONS = 4.5  # a right answer lies further from the mean about once in 100,000 times
_MOST_RANKED = 1000  # elements of one output
_MOST_LEVELS = 16  # an element with no more distinct values than this is taken to be discrete


def distribution_check(run: Run, inputs: Sequence[Any], tolerance: Tolerance | None) -> PropertyCheck | None:
    """A check for a case's random outputs. None if the seed has no effect, as in dropout with p=0."""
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
    """Describes a value that PyTorch never gives, if there is one.

    Dropout gives an element one of two values, `randint` one of a few, and `exponential` none below zero.
    """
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
    step = -(-len(values) // _MOST_RANKED)
    values, table = values[::step], table[:, ::step]
    ours = _statistics(values, table[1:], slack)
    theirs = [_statistics(row, np.delete(table, index, axis=0), slack) for index, row in enumerate(table)]
    for name, value in ours.items():
        seen = np.array([statistics[name] for statistics in theirs])
        if name.startswith("share"):  # counts of rare events, which are far from normal
            margin = np.ptp(seen) / 2 + 1.01 / len(values)
            least, most = seen.min() - margin, seen.max() + margin
        else:
            margin = _DEVIATIONS * seen.std() + 0.01
            least, most = min(seen.mean() - margin, seen.min()), max(seen.mean() + margin, seen.max())
        if not least <= value <= most:
            return f"its {name} is unlike that of any of {len(table)} runs of PyTorch"
    return None


def _statistics(row: np.ndarray, others: np.ndarray, slack: float) -> dict[str, float]:
    near = slack * (np.abs(row) + 0.1)

    def ranks(values: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Where each value lies among its draws: from -1, above all of them, to 1, below all of them."""
        return (among < values - near).mean(axis=0) - (among > values + near).mean(axis=0)

    signed = ranks(row, others)
    return {
        "centre": signed.mean(),
        "spread": np.abs(signed).mean(),
        "magnitude": ranks(np.abs(row), np.abs(others)).mean(),
        "share of outliers": (np.abs(signed) == 1).mean(),
        "share of distinct values": len(np.unique(row)) / len(row),
    }
