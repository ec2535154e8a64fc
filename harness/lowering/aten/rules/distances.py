"""Distances between rows, and their gradients."""

from __future__ import annotations

import math
from typing import Any

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.creation import arange, grid
from harness.lowering.core.dims import Dim
from harness.lowering.core.elementwise import maximum, minimum, sign, where
from harness.lowering.core.functions import power, sqrt
from harness.lowering.core.indexing import index_select, take
from harness.lowering.core.ordering import bisect
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.tensor import Tensor


def _norm(difference: Tensor, p: float) -> Tensor:
    size = abs(difference.widened())
    if p == math.inf:
        return maximum(reduce_max(size, -1), 0)
    if p in (0, 1):
        return reduce_sum(size if p else (size != 0).to(size.dtype), -1)
    return sqrt(reduce_sum(size * size, -1)) if p == 2 else power(reduce_sum(power(size, p), -1), 1 / p)


def _slope(difference: Tensor, distance: Tensor, p: float) -> Tensor:
    """The derivative of the distance by each difference, and 0 where there is none."""
    if p in (0, 1):
        return sign(difference) * p
    if p == math.inf:
        return where(abs(difference) == distance, sign(difference), 0)
    slope = difference / distance if p == 2 else sign(difference) * power(abs(difference) / distance, p - 1)
    return where((distance == 0) | (difference == 0), 0, slope)


@rule(aten._cdist_forward, aten.cdist)
def cdist(a: Tensor, b: Tensor, p: float, _compute_mode: Any = None) -> Tensor:
    return _norm(a[..., None, :] - b[..., None, :, :], p)


@rule(aten._cdist_backward)
def cdist_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, distance: Tensor) -> Tensor:
    slope = _slope(a[..., None, :] - b[..., None, :, :], distance[..., None], p)
    return reduce_sum(grad[..., None] * slope, -2)


def _pair_number(i: Tensor, j: Tensor, count: Dim) -> Tensor:
    """Of rows `i < j`, in row-major order."""
    return (i * (2 * count - i - 1) >> 1) + j - i - 1


@rule(aten._pdist_forward)
def pdist(x: Tensor, p: float) -> Tensor:
    count = x.shape[0]
    pair = arange(count * (count - 1) // 2)
    first = (bisect(pair, count, lambda i: _pair_number(i, i + 1, count) <= pair) - 1).settled()
    second = pair - _pair_number(first, first + 1, count) + first + 1
    return _norm(index_select(x, first, 0) - index_select(x, second, 0), p)


@rule(aten._pdist_backward)
def pdist_backward(grad: Tensor, x: Tensor, p: float, distance: Tensor) -> Tensor:
    i, j = grid([x.shape[0]] * 2)
    pair = _pair_number(minimum(i, j), maximum(i, j), x.shape[0])
    return cdist_backward(where(i == j, 0, take(grad, pair)), x, x, p, take(distance, pair))
