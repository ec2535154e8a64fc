"""Ops that sort, or whose result's size depends on the data."""

from __future__ import annotations

from harness.lowering.core.builder import current
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import arange, full, grid
from harness.lowering.core.dims import Dim, nonnegative, product
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import imag, real, where
from harness.lowering.core.indexing import index_select, take, take_along, unravel_index
from harness.lowering.core.layout import flatten, move_axis
from harness.lowering.core.ordering import argsort, cumulate, precedes, sort_order, true_positions
from harness.lowering.core.slicing import narrow, stack
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.registry import LATEST, rule


def _top_k(x: Tensor, k: Dim, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    current().require((k >= 0) * (k <= x.shape[x.axis(axis)]), "k is negative, or larger than the axis")
    order = narrow(argsort(x, axis, descending=largest), axis, 0, nonnegative(k))
    return take_along(x, order, axis), order


@rule("TopK", opsets=range(1, 10))
def top_k_by_attribute(x: Tensor, *, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    return _top_k(x, k, axis, True)


@rule("TopK", opsets=range(10, LATEST))
def top_k(
    x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """`sorted=0` leaves the order open, so sorted results serve for it too."""
    return _top_k(x, k.item(), axis, bool(largest))


@rule("NonZero")
def non_zero(x: Tensor) -> Tensor:
    positions = true_positions(flatten(x != 0))
    axis, column = grid((x.rank, positions.shape[0]))
    result = full(axis.shape, 0, int64)
    for number, index in enumerate(unravel_index(take(positions, column), x.shape)):
        result = where(axis == number, index, result)
    return result


@rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (flatten(x), 0) if axis is None else (x, x.axis(axis))
    return index_select(x, true_positions(condition & (condition.iota(0) < x.shape[axis])), axis)


@rule("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    x, axis = (flatten(x), 0) if axis is None else (x, x.axis(axis))
    items = move_axis(stack([real(x), imag(x)], -1) if x.dtype.is_complex else x.widened(), axis, 0)
    count, width = items.shape[0], product(items.shape[1:])
    rows = items.reshape((count, width)).settled()

    def before(i: Tensor, j: Tensor) -> Tensor:
        """Whether row i comes before row j: the first column in which they differ decides."""

        def less(a: Tensor, b: Tensor, column: Tensor | int) -> Tensor:
            return precedes(take(rows, a, column), take(rows, b, column))

        if width == 1:
            return less(i, j, 0)
        [column] = iterate(
            i.shape, [0], lambda c: (c < width) & ~less(i, j, c) & ~less(j, i, c), lambda c: [c + 1]
        )
        return less(i, j, column)

    place = arange(count)
    order = sort_order(place, 0, before)
    is_first = ((place == 0) | before(take(order, place - 1), order)).settled()
    starts = true_positions(is_first)
    group = starts.iota(0)
    counts = where(group + 1 < starts.shape[0], take(starts, group + 1), count) - starts
    firsts = take(order, starts)
    inverse = take(cumulate(is_first.to(int64), 0), argsort(order)) - 1
    if not sorted:
        by_appearance = argsort(firsts)
        firsts, counts = take(firsts, by_appearance), take(counts, by_appearance)
        inverse = take(argsort(by_appearance), inverse)
    return index_select(x, firsts, axis), firsts, inverse, counts
