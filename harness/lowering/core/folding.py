"""Evaluates expressions at import, so that shape arithmetic and small constants never reach the compiler."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harness.lowering.core import scalar
from harness.lowering.core.dims import is_static
from harness.lowering.core.nodes import Constant, Gather, Iota, Pointwise, View

if TYPE_CHECKING:
    from harness.lowering.core.tensor import Tensor

LIMIT = 1024  # elements; a larger result is cheaper to compute than to store
SYMBOLIC_LIMIT = 64  # run-time integers are picked out one by one in a kernel
_MOST_SYMBOLS = 12  # each different one takes two of the 64 words that IREE passes to a kernel


def fold(x: Tensor) -> np.ndarray | None:
    """The elements of `x` as a `Constant` holds them, if they depend on no run-time tensor."""
    if isinstance(x.node, Constant):
        return x.node.array
    if "folded" not in x.memo:
        array = _fold(x) if is_static(*x.shape) and int(x.size) <= LIMIT else None
        if array is not None:
            array = normalise(array, x)
            array = None if array.dtype == object and _has_too_many_symbols(array) else array
        x.memo["folded"] = array
    return x.memo["folded"]


def _has_too_many_symbols(array: np.ndarray) -> bool:
    return array.size > SYMBOLIC_LIMIT or sum(not is_static(item) for item in set(array.flat)) > _MOST_SYMBOLS


def _fold(x: Tensor) -> np.ndarray | None:
    shape = tuple(map(int, x.shape))
    if 0 in shape:
        return np.zeros(shape, x.dtype.storage.numpy)
    match x.node:
        case Iota(axis):
            return np.indices(shape, np.int64)[axis]
        case Pointwise(op, operands) if (arrays := fold_all(operands)) is not None:
            return scalar.evaluate(op, arrays, x.dtype)
        case View(source, indices) if (array := fold(source)) is not None:
            grid = np.indices(shape)
            zero = np.zeros(shape, np.int64)
            return _index(array, [sum((grid[a] * c for a, c in terms), zero) for terms in indices], x)
        case Gather(source, tensors) if (arrays := fold_all((source, *tensors))) is not None:
            if all(index.dtype != object for index in arrays[1:]):
                return _index(arrays[0], arrays[1:], x)
    return None


def fold_all(tensors: tuple[Tensor, ...] | list[Tensor]) -> list[np.ndarray] | None:
    arrays = []
    for tensor in tensors:
        if (array := fold(tensor)) is None:
            return None
        arrays.append(array)
    return arrays


def _index(array: np.ndarray, indices: list[np.ndarray], x: Tensor) -> np.ndarray:
    result = np.empty(tuple(map(int, x.shape)), array.dtype)
    result[...] = array[tuple(indices)]
    return result


def normalise(array: np.ndarray, x: Tensor) -> np.ndarray:
    """An array of objects stays one only while it holds a run-time integer."""
    if array.dtype != object or not is_static(*array.flat):
        return array
    wrapped = [(int(item) + 2**63) % 2**64 - 2**63 for item in array.flat]
    return np.array(wrapped, np.int64).reshape(array.shape).astype(x.dtype.storage.numpy)
