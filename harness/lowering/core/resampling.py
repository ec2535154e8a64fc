"""Resizing, one axis at a time. The caller says where each new element lies on the old axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harness.lowering.core.control import iterate
from harness.lowering.core.creation import arange, as_tensor, grid
from harness.lowering.core.dims import Dim, ceildiv, smax
from harness.lowering.core.dtypes import DType, float32, int64
from harness.lowering.core.elementwise import clip, maximum, rounded, where
from harness.lowering.core.functions import floor, round_even, sin
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.layout import view
from harness.lowering.core.ordering import bisect
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.slicing import replaced
from harness.lowering.core.tensor import Operand, Tensor

_FAR = 2.0**30  # off every axis, and still an int32


@dataclass(frozen=True)
class Filter:
    """The weight of an element by its distance from the point that is sampled. It is 0 from `radius` on."""

    radius: int
    weight: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Operand] | None = None


LINEAR = Filter(1, lambda d: maximum(1 - d, 0), lambda _: -1.0)


def cubic(a: float) -> Filter:
    """Keys' cubic convolution kernel."""

    def weight(d: Tensor) -> Tensor:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2)
        return where(d <= 1, near, where(d >= 2, 0, far))

    def slope(d: Tensor) -> Tensor:
        return where(d <= 1, (3 * (a + 2) * d - 2 * (a + 3)) * d, a * (d - 2) * (3 * d - 4))

    return Filter(2, weight, slope)


def lanczos(radius: int) -> Filter:
    def weight(d: Tensor) -> Tensor:
        angle = d * math.pi
        return where(
            d == 0, 1, where(d >= radius, 0, radius * sin(angle) * sin(angle / radius) / (angle * angle))
        )

    return Filter(radius, weight)


def to_index(whole: Tensor) -> Tensor:
    """A whole float as an int64. NaN and huge values, which have no conversion, land off any axis."""
    return where(whole > _FAR, _FAR, where(whole > -_FAR, whole, -_FAR)).to(int64)


def weight_type(x: Tensor) -> DType:
    return x.dtype.compute.real if x.dtype.is_float or x.dtype.is_complex else float32


def narrowed(wide: Tensor, dtype: DType) -> Tensor:
    """An interpolated value in the type of its image. Integers round and saturate."""
    return clip(round_even(wide), *dtype.limits).to(dtype) if dtype.is_integer else rounded(wide, dtype)


@dataclass(frozen=True)
class Taps:
    """New element `i` is the sum over `t` of `weights[i, t] * old[first[i] + t]`, where the edges repeat."""

    first: Tensor
    weights: Tensor


def single_taps(index: Tensor, dtype: DType) -> Taps:
    return Taps(index.settled(), as_tensor(1, dtype).expand((*index.shape, 1)))


def filter_taps(
    centres: Tensor,
    length: Dim,
    kind: Filter,
    *,
    shrink: Operand | None = None,
    exclude_outside: bool = False,
) -> Taps:
    """Taps for points on an axis of this length. To antialias, `shrink` is the ratio of old to new sizes."""
    [size] = centres.shape
    count = _tap_count(kind, length, size, shrink is not None)
    stretch = as_tensor(1, centres.dtype) if shrink is None else maximum(as_tensor(shrink, centres.dtype), 1)
    first = floor(centres) + 1 - kind.radius if shrink is None else floor(centres - kind.radius * stretch) + 1
    positions = first[:, None] + grid((size, count))[1]
    weights = kind.weight(abs(positions - centres[:, None]) / stretch)
    if exclude_outside:
        weights = where((positions >= 0) & (positions < length), weights, 0)
    if exclude_outside or shrink is not None:
        weights = weights.settled()
        total = reduce_sum(weights, 1, keepdims=True)
        weights = weights / where(total == 0, 1, total)
    return Taps(to_index(first).settled(), weights.settled())


def _tap_count(kind: Filter, length: Dim, size: Dim, stretched: bool) -> Dim:
    """Enough taps for any scale that gives this size, so that a run-time scale need not be read back."""
    width = 2 * kind.radius
    return smax(width, ceildiv(2 * width * length, smax(2 * size - 2, 1))) if stretched else width


def pick(x: Tensor, indices: Mapping[int, Tensor]) -> Tensor:
    """Nearest-neighbour resizing: `indices` has a vector of old positions for each axis that changes."""
    shape = [indices[axis].shape[0] if axis in indices else size for axis, size in enumerate(x.shape)]
    points = grid(shape)
    for axis, index in indices.items():
        points[axis] = view(index, shape, [axis])
    return take(x, *points)


def resample(x: Tensor, taps: Mapping[int, Taps]) -> Tensor:
    """Interpolates `x` by these taps. The result has the type of the weights: see `narrowed`."""
    x = x.to(weight_type(x))
    for axis in sorted(taps, reverse=True):
        x = _resample_axis(x, axis, taps[axis])
    return x


def _resample_axis(x: Tensor, axis: int, taps: Taps) -> Tensor:
    size, count = taps.weights.shape
    loops = [*replaced(x.shape, axis, size), count]
    *points, tap = grid(loops)
    values = take(x, *replaced(points, axis, view(taps.first, loops, [axis]) + tap))
    return reduce_sum(weighted(values, view(taps.weights, loops, [axis, x.rank])), -1)


def weighted(values: Tensor, weights: Tensor) -> Tensor:
    """`values * weights`, where a weight of 0 gives 0 even for an infinite value."""
    return where(weights == 0, 0, values * weights)


def resample_gradient(gradient: Tensor, taps: Mapping[int, Taps], shape: Sequence[Dim]) -> Tensor:
    """The adjoint of `resample`, for taps whose `first` never decreases."""
    wide = gradient.widened()
    for axis in sorted(taps):
        wide = _spread_axis(wide.settled(), axis, taps[axis], shape[axis])
    return rounded(wide, gradient.dtype)


def _spread_axis(gradient: Tensor, axis: int, taps: Taps, length: Dim) -> Tensor:
    """Each old element goes through the run of new ones that touch it, tap by tap."""
    size, count = taps.weights.shape
    shape = tuple(replaced(gradient.shape, axis, length))
    old, here = arange(length), grid(shape)[axis]

    def source(new: Tensor, tap: Operand) -> Tensor:
        return clip(take(taps.first, new) + tap, 0, length - 1)

    def step(new: Tensor, tap: Tensor, total: Tensor) -> list[Tensor]:
        weight = where(source(new, tap) == here, take(taps.weights, new, tap), 0)
        last = tap + 1 == count
        total += weighted(take_along(gradient, new, axis), weight)
        return [where(last, new + 1, new), where(last, 0, tap + 1), total]

    start = bisect(old, size, lambda new: source(new, count - 1) < old).settled()
    state = [view(start, shape, [axis]), as_tensor(0), as_tensor(0, gradient.dtype)]
    return iterate(shape, state, lambda new, *_: (new < size) & (source(new, 0) <= here), step)[2]
