"""Compares a trace with eager, so that no compiler is blamed for a fault of Lazy Tensor Core."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from harness.core.case import Tolerance
from harness.core.compare import compare
from harness.core.errors import LoadError
from harness.formats.torch.arrays import to_array, to_tensor
from harness.formats.torch.eager import seeded
from harness.formats.torch.export import brief

Arrays = Sequence[Any]
Run = Callable[[Arrays], Arrays]

_ROUNDING = 8  # how many times further from the float64 result than eager a sound trace may be


def on_arrays(function: Callable[..., Sequence[Any]]) -> Run:
    def run(arrays: Arrays) -> Arrays:
        with seeded(0):
            return list(map(to_array, function(*map(to_tensor, arrays))))

    return run


def agreeing_inputs(
    replay: Run,
    eager: Run,
    first: Arrays,
    others: Iterable[Arrays],
    tolerance: Tolerance | None,
    values: bool,
) -> list[Arrays]:
    """`first`, and one of `others` if there is one that both can run. Raises LoadError if they differ.

    A trace is for one set of shapes, and for one way through Python's branches.
    """
    try:
        actual = replay(first)
    except Exception as error:
        raise LoadError(f"the trace of Lazy Tensor Core does not run: {brief(error)}") from error
    _require_same(actual, eager(first), eager, first, tolerance, values)
    for second in others:
        if [x.shape for x in second] != [x.shape for x in first]:
            continue
        try:
            actual, expected = replay(second), eager(second)
        except Exception:
            continue
        _require_same(actual, expected, eager, second, tolerance, values)
        return [first, second]
    return [first]


def _require_same(
    actual: Arrays, expected: Arrays, eager: Run, inputs: Arrays, tolerance: Tolerance | None, values: bool
) -> None:
    """Raises LoadError if the trace and eager differ by more than rounding.

    They may run different kernels, and a gradient that is zero in theory then holds only rounding errors.
    """
    if compare(actual, expected, tolerance, values=values).ok:
        return
    with suppress(Exception):  # not every function runs in float64
        exact = eager([x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs])
        triples = zip(actual, expected, exact, strict=True)
        actual = [wanted if _is_rounding(got, wanted, true) else got for got, wanted, true in triples]
    comparison = compare(actual, expected, tolerance, values=values)
    if not comparison.ok:
        raise LoadError(f"the trace of Lazy Tensor Core differs from eager\n{comparison.message}")


def _is_rounding(got: np.ndarray, wanted: np.ndarray, true: np.ndarray) -> bool:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape) or got.dtype != np.float32:
        return False
    return bool(abs(got - true).max(initial=0) <= _ROUNDING * abs(wanted - true).max(initial=0))
