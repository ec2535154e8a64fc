"""Reductions over consecutive segments of an axis."""

from __future__ import annotations

import math
from collections.abc import Callable

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import add, is_nan, maximum, minimum, multiply, where
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.ordering import bisect, cumulate
from harness.lowering.core.slicing import pad, replaced
from harness.lowering.core.tensor import Operand, Tensor

_REDUCTIONS = {
    "sum": (add, 0.0),
    "mean": (add, 0.0),
    "prod": (multiply, 1.0),
    "max": (maximum, -math.inf),
    "min": (minimum, math.inf),
}


def _edges(lengths: Tensor | None, offsets: Tensor | None) -> Tensor:
    """Where each segment begins, and the last one ends."""
    if offsets is not None:
        return offsets.to(int64)
    assert lengths is not None
    return pad(cumulate(lengths.to(int64), -1), [*[0] * (lengths.rank - 1), 1], [0] * lengths.rank).settled()


def _fold(first: Tensor, end: Tensor, start: Tensor, step: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`step(total, index)` for each index of a segment."""
    return iterate(
        first.shape, [first, start], lambda i, _: i < end, lambda i, total: [i + 1, step(total, i)]
    )[1]


@rule(aten.segment_reduce)
def segment_reduce(
    x: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    unsafe: bool,
    initial: Operand | None,
) -> Tensor:
    x, axis, edges = x.widened(), x.axis(axis), _edges(lengths, offsets)
    op, neutral = _REDUCTIONS[reduce]
    points = grid(replaced(x.shape, axis, edges.shape[-1] - 1))
    first, end = (take(edges, *points[:axis], points[axis] + shift) for shift in (0, 1))
    start = as_tensor(neutral if initial is None else initial, x.dtype)
    total = _fold(first, end, start, lambda total, i: op(total, take_along(x, i, axis)))
    if reduce != "mean":
        return total
    return where(end > first, total / (end - first), math.nan if initial is None else total)


@rule(aten._segment_reduce_backward)
def segment_reduce_backward(
    grad: Tensor,
    output: Tensor,
    x: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    initial: Operand | None,
) -> Tensor:
    x, axis, edges = x.widened(), x.axis(axis), _edges(lengths, offsets)
    *lead, own = grid(x.shape)[: axis + 1]
    count: Dim = edges.shape[-1] - 1
    segment = (bisect(x, count + 1, lambda i: take(edges, *lead, i) <= own) - 1).settled()
    first, end = (take(edges, *lead, segment + shift) for shift in (0, 1))
    share, result = (take_along(y.widened(), segment, axis) for y in (grad, output))
    if reduce == "mean":
        share /= end - first
    elif reduce == "prod":
        start = as_tensor(1 if initial is None else initial, x.dtype)
        others = _fold(
            first, end, start, lambda total, i: where(i == own, total, total * take_along(x, i, axis))
        )
        share *= where((x == 0) | is_nan(x), others, result / x)
    elif reduce != "sum":
        ties = _fold(first, end, as_tensor(0), lambda total, i: total + (take_along(x, i, axis) == result))
        # As in PyTorch, ties share only a positive gradient.
        share = where((x == result) | is_nan(x), where(share > 0, share / maximum(ties, 1), share), 0)
    return where((segment >= 0) & (segment < count), share, 0)
