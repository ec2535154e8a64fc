"""Sorting, order statistics and searching. Sorts are stable, and put NaN last."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from harness.lowering.aten.conventions import at_least_1d, in_common_dtype, ranked_like
from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import is_nan, maximum, where
from harness.lowering.core.indexing import take_along
from harness.lowering.core.layout import flatten, move_axis, squeeze
from harness.lowering.core.ordering import argsort, search_sorted
from harness.lowering.core.reduction import best, reduce_max, reduce_sum
from harness.lowering.core.slicing import narrow
from harness.lowering.core.tensor import Operand, Tensor


@rule(aten.sort.default, aten.sort.stable)
def sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> list[Tensor]:
    order = argsort(at_least_1d(x), dim, descending=descending)
    return [ranked_like(y, x) for y in (take_along(at_least_1d(x), order, dim), order)]


@rule(aten.topk)
def topk(x: Tensor, k: Dim, dim: int, largest: bool, _sorted: bool) -> list[Tensor]:
    if not x.rank:
        return [x, as_tensor(0)]
    if k == 1:
        values, indices = best(x, x.iota(dim), dim, largest=largest, keepdims=True)
        if largest or not x.dtype.is_float:  # `best` would take NaN for the smallest, too
            return [values, indices]
    order = narrow(argsort(x, dim, descending=largest), dim, 0, k)
    return [take_along(x, order, dim), order]


def _by_rank(x: Tensor, dim: int, keepdim: bool, choose: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """The element and its index, for the rank that `choose` picks from the sorted values."""
    if not x.rank:
        return [x, as_tensor(0)]
    values, order = sort(x, dim)
    index = take_along(order, choose(values), dim).settled()
    return [y if keepdim else squeeze(y, [dim]) for y in (take_along(x, index, dim), index)]


@rule(aten.kthvalue)
def kthvalue(x: Tensor, k: Dim, dim: int, keepdim: bool) -> list[Tensor]:
    return _by_rank(x, dim, keepdim, lambda values: full(narrow(values, dim, 0, 1).shape, k - 1))


def _median(skip_nan: bool) -> Callable[..., Any]:
    """The lower of two middle values. Unless NaNs are skipped, the first of them is the median."""

    def along(x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
        def middle(values: Tensor) -> Tensor:
            numbers = reduce_sum((~is_nan(values)).to(int64), dim, keepdims=True)
            half = maximum(numbers - 1, 0) >> 1
            return half if skip_nan else where(numbers < x.shape[dim], numbers, half)

        return _by_rank(x, dim, keepdim, middle)

    def apply(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return along(x, dim, keepdim)
        return as_tensor(math.nan) if x.size == 0 else along(flatten(x), 0, False)[0]

    return apply


rule(aten.median.default, aten.median.dim)(_median(False))
rule(aten.nanmedian.default, aten.nanmedian.dim)(_median(True))


@rule(aten.mode.default)
def mode(x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
    """The smallest of the most frequent values, where it last occurs."""

    def end_of_longest_run(values: Tensor) -> Tensor:
        rows = move_axis(values, dim, -1).settled()
        lengths = move_axis(rows.iota(-1) - search_sorted(rows, rows), -1, dim)
        return best(lengths.settled(), lengths.iota(dim), dim, keepdims=True)[1]

    return _by_rank(x, dim, keepdim, end_of_longest_run)


@rule(aten.searchsorted)
def searchsorted(
    ordered: Tensor, values: Operand, *, out_int32: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    ordered = ordered if sorter is None else take_along(ordered, sorter, -1)
    ordered, values = in_common_dtype(ordered, values)
    return search_sorted(ordered, values, right=right or side == "right")


@rule(aten.bucketize)
def bucketize(values: Operand, boundaries: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    return search_sorted(*in_common_dtype(boundaries, values), right=right)


@rule(aten.isin)
def isin(elements: Operand, tests: Operand, *, assume_unique: bool, invert: bool) -> Tensor:
    elements, tests = in_common_dtype(elements, tests)
    return reduce_max(elements[..., None] == flatten(tests), -1) ^ invert
