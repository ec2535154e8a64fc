"""Pools over the last axes of a tensor, and their gradients. Indices count within those axes."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core import sliding
from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import Dim, ceildiv, is_static, product, smax, smin
from harness.lowering.core.elementwise import add, clip, rounded, where
from harness.lowering.core.indexing import ravel_index, take
from harness.lowering.core.layout import flatten, with_shape
from harness.lowering.core.reduction import best, reduce_max, reduce_sum
from harness.lowering.core.scatter import Update, scatter_along
from harness.lowering.core.sliding import Slide, Window, split_shape, within
from harness.lowering.core.tensor import Tensor


def _last(count: int) -> range:
    return range(-count, 0)


def sum_pool(x: Tensor, window: Window) -> Tensor:
    return rounded(reduce_sum(sliding.patches(x.widened(), window), _last(len(window))), x.dtype)


def window_sizes(
    shape: Sequence[Dim], window: Window, lengths: Sequence[Dim], *, with_padding: bool
) -> Tensor:
    """How many elements each window of a result of this shape holds. Overhang never counts."""
    total = as_tensor(1)
    for slide, index, length in zip(window, grid(shape)[-len(window) :], lengths, strict=True):
        low, high = (-slide.before, length + slide.after) if with_padding else (0, length)
        if slide.ceil or (not with_padding and (slide.before, slide.after) != (0, 0)):
            total *= _taps_before(slide, index, high) - _taps_before(slide, index, low)
        else:
            total *= slide.size
    return total


def _taps_before(slide: Slide, window: Tensor, limit: Dim) -> Tensor:
    distance = limit + slide.before - window * slide.stride
    return clip((distance + slide.dilation - 1) / slide.dilation, 0, slide.size)


def average_pool(x: Tensor, window: Window, *, with_padding: bool) -> Tensor:
    total = sum_pool(x, window)
    sizes = window_sizes(total.shape, window, x.shape[-len(window) :], with_padding=with_padding)
    return total / clip(sizes, 1, None)


def sum_pool_gradient(gradient: Tensor, window: Window, lengths: Sequence[Dim]) -> Tensor:
    lead, totals = split_shape(gradient, len(window))
    at = sliding.overlaps([*lead, *lengths], window, totals)
    return at.total(take(gradient, *at.lead, *at.windows))


def max_pool(x: Tensor, window: Window) -> Tensor:
    wide = x.widened()
    return rounded(
        reduce_max(sliding.patches(wide, window, wide.dtype.extremes[0]), _last(len(window))), x.dtype
    )


def max_pool_with_indices(x: Tensor, window: Window) -> list[Tensor]:
    rank = len(window)
    lead, lengths = split_shape(x, rank)
    points = grid([*lead, *sliding.counts(window, lengths), *(slide.size for slide in window)])
    pairs = zip(window, points[len(lead) : x.rank], points[x.rank :], strict=True)
    positions = [slide.position(index, tap) for slide, index, tap in pairs]
    return largest(x, points[: len(lead)], positions, within(positions, lengths))


def largest(x: Tensor, lead: Sequence[Tensor], positions: Sequence[Tensor], counted: Tensor) -> list[Tensor]:
    """The largest of `x[*lead, *positions]` over one last axis for each position, and its index."""
    index = where(counted, ravel_index(positions, x.shape[len(lead) :]), -1)
    return best(take(x, *lead, *positions), index, _last(len(positions)))


def max_pool_gradient(gradient: Tensor, indices: Tensor, window: Window, lengths: Sequence[Dim]) -> Tensor:
    lead, totals = split_shape(gradient, len(window))
    at = sliding.overlaps([*lead, *lengths], window, totals)
    chosen = take(indices, *at.lead, *at.windows) == ravel_index(at.positions, lengths)
    return at.total(where(chosen, take(gradient, *at.lead, *at.windows), 0))


def unpool(values: Tensor, indices: Tensor, lengths: Sequence[Dim], update: Update = None) -> Tensor:
    """Zeros of these last sizes, with `values` at `indices`."""
    lead, _ = split_shape(values, len(lengths))
    flat = [flatten(x, len(lead)) for x in (with_shape(indices, values.shape), values)]
    zeros = full((*lead, product(lengths)), 0, values.dtype)
    return scatter_along(zeros, flat[0], flat[1], -1, update).reshape((*lead, *lengths))


def selection_gradient(gradient: Tensor, indices: Tensor, lengths: Sequence[Dim]) -> Tensor:
    """The gradient of any pool that picks elements, however its windows lie."""
    return unpool(gradient, indices, lengths, add)


def even_window(lengths: Sequence[Dim], sizes: Sequence[Dim]) -> list[Slide] | None:
    """The plain window that does an adaptive pool's work, if there is one."""
    pairs = list(zip(lengths, sizes, strict=True))
    if not is_static(*lengths, *sizes) or any(0 in pair or pair[0] % pair[1] for pair in pairs):
        return None
    return [Slide(length // size, int(length // size)) for length, size in pairs]


def bin_bounds(index: Tensor, length: Dim, bins: Dim) -> tuple[Tensor, Tensor]:
    """Where a bin of an adaptive pool starts and stops. Neighbours may share an element."""
    return index * length / smax(bins, 1), ((index + 1) * length + bins - 1) / smax(bins, 1)


def _widest_bin(length: Dim, bins: Dim) -> Dim:
    return smin(ceildiv(length, smax(bins, 1)) + 1, length)


def _bins(x: Tensor, sizes: Sequence[Dim]) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """The leading indices and the positions of every bin's elements, and which of them are in the bin."""
    lead, lengths = split_shape(x, len(sizes))
    points = grid([*lead, *sizes, *map(_widest_bin, lengths, sizes)])
    positions, inside = [], as_tensor(True)
    for index, tap, length, size in zip(points[len(lead) :], points[x.rank :], lengths, sizes, strict=False):
        start, stop = bin_bounds(index, length, size)
        positions.append(start + tap)
        inside &= start + tap < stop
    return points[: len(lead)], positions, inside


def _bin_sizes(shape: Sequence[Dim], lengths: Sequence[Dim]) -> Tensor:
    total = as_tensor(1)
    for index, length, size in zip(grid(shape)[::-1], lengths[::-1], shape[::-1], strict=False):
        start, stop = bin_bounds(index, length, size)
        total *= stop - start
    return total


def adaptive_average_pool(x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    _, lengths = split_shape(x, len(sizes))
    if window := even_window(lengths, sizes):
        return average_pool(x, window, with_padding=True)
    lead, positions, inside = _bins(x, sizes)
    total = reduce_sum(where(inside, take(x, *lead, *positions), 0), _last(len(sizes)))
    return total / _bin_sizes(total.shape, lengths)


def adaptive_average_pool_gradient(gradient: Tensor, lengths: Sequence[Dim]) -> Tensor:
    """The gradient of an adaptive average pool.

    The bins that hold an element are the elements of its bin when lengths and sizes change places.
    """
    shares = gradient.widened() / _bin_sizes(gradient.shape, lengths)
    lead, positions, inside = _bins(shares, lengths)
    total = reduce_sum(where(inside, take(shares, *lead, *positions), 0), _last(len(lengths)))
    return rounded(total, gradient.dtype)


def adaptive_max_pool(x: Tensor, sizes: Sequence[Dim]) -> list[Tensor]:
    return largest(x, *_bins(x, sizes))
