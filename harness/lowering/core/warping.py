"""Sampling images at arbitrary points: grid sampling, its gradients, and deformable convolution."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.lowering.core import sliding
from harness.lowering.core.contraction import matmul
from harness.lowering.core.control import together
from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import Dim, product, smax
from harness.lowering.core.elementwise import add, clip, promoted, rounded, where
from harness.lowering.core.functions import floor, round_even
from harness.lowering.core.indexing import ravel_index, take, unravel_index
from harness.lowering.core.layout import along, flatten, swap_axes, view, with_shape
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.resampling import LINEAR, Filter, narrowed, to_index, weight_type
from harness.lowering.core.scatter import scatter_rows
from harness.lowering.core.slicing import stack
from harness.lowering.core.sliding import Window, within
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed


@dataclass(frozen=True)
class Sampler:
    kind: Filter | None = LINEAR  # None takes the nearest element
    padding: str = "zeros"  # or "border", "reflection"
    align_corners: bool = False
    rounds_first: bool = False  # whether the nearest element is found before padding, which decides ties

    def extent(self, length: Dim, like: Tensor) -> Tensor:
        """The distance, in elements, between the points -1 and 1 of a grid."""
        return as_tensor(length - 1 if self.align_corners else length, like.dtype)

    def unnormalised(self, point: Tensor, length: Dim) -> Tensor:
        return (point + 1) * (self.extent(length, point) * 0.5) - (0 if self.align_corners else 0.5)

    def padded(self, point: Tensor, length: Dim) -> tuple[Tensor, Tensor]:
        """A point as the padding brings it back onto its axis, and the derivative of that."""
        slope = as_tensor(1, point.dtype)
        if self.padding == "zeros":
            return point, slope
        if self.padding == "reflection":
            edge, span = 0 if self.align_corners else -0.5, clip(self.extent(length, point), 1, None)
            distance = abs(point - edge)
            rest = distance - floor(distance / (2 * span)) * (2 * span)
            slope = where((point < edge) == (rest >= span), slope, -slope)
            point = where(rest >= span, 2 * span - rest, rest) + edge
        inside = (point > 0) & (point < length - 1)
        return where(inside, point, where(point > 0, as_tensor(length - 1, point.dtype), 0)), where(
            inside, slope, 0
        )


@dataclass(frozen=True)
class _Stencil:
    """The elements around each point, shaped `(batch, points, taps)`."""

    position: Tensor  # in the flattened image; -1 outside it
    weights: list[Tensor]  # for each axis
    slopes: list[Tensor]  # of each weight, as the point moves along that axis

    @property
    def weight(self) -> Tensor:
        return functools.reduce(operator.mul, self.weights)

    def slope(self, axis: int) -> Tensor:
        return functools.reduce(
            operator.mul, self.weights[:axis] + self.weights[axis + 1 :], self.slopes[axis]
        )


def _stencil(points: Sequence[Tensor], lengths: Sequence[Dim], sampler: Sampler) -> _Stencil:
    widths = [1 if sampler.kind is None else 2 * sampler.kind.radius] * len(points)
    shape = (*points[0].shape, product(widths))
    taps = unravel_index(grid(shape)[2], widths)
    spread = [view(point, shape, [0, 1]) for point in points]
    axes = [_axis_taps(*each, sampler) for each in zip(spread, taps, lengths, strict=True)]
    indices, weights, slopes = ([axis[part] for axis in axes] for part in range(3))
    return _Stencil(where(within(indices, lengths), ravel_index(indices, lengths), -1), weights, slopes)


def _axis_taps(point: Tensor, tap: Tensor, length: Dim, sampler: Sampler) -> list[Tensor]:
    kind = sampler.kind
    if kind is None:
        nearest = round_even(sampler.padded(round_even(point) if sampler.rounds_first else point, length)[0])
        return [to_index(nearest), full(point.shape, 1, point.dtype), full(point.shape, 0, point.dtype)]
    assert kind.slope is not None
    # A wider filter is padded tap by tap, which for the linear one comes to the same.
    point, slope = sampler.padded(point, length) if kind is LINEAR else (point, as_tensor(1, point.dtype))
    whole = floor(point) + (tap + 1 - kind.radius)
    distance = abs(point - whole)
    index = to_index(whole if kind is LINEAR else sampler.padded(whole, length)[0])
    return [index, kind.weight(distance), where(tap < kind.radius, slope, -slope) * kind.slope(distance)]


def _around(image: Tensor, position: Tensor, term: Callable[[Tensor], Tensor]) -> Tensor:
    """`term` of the elements at `position`, 0 outside the image: `(batch, channels, points, taps)`."""
    loops = (*image.shape[:2], *position.shape[1:])
    batch, channel, *_ = grid(loops)
    position = view(position, loops, [0, 2, 3])
    return where(position >= 0, term(take(flatten(image, 2), batch, channel, position)), 0)


def sample(image: Tensor, points: Sequence[Tensor], sampler: Sampler) -> Tensor:
    """Samples an image at points.

    From a `(batch, count)` tensor of coordinates for each spatial axis, `(batch, channels, count)`.
    """
    stencil = _stencil(points, image.shape[2:], sampler)
    if sampler.kind is None:
        return _around(image, stencil.position.settled(), lambda values: values)[..., 0].to(image.dtype)
    position, weight = together(stencil.position, stencil.weight)
    terms = _around(image, position, lambda values: values.to(weight_type(image)) * weight[:, None])
    return narrowed(reduce_sum(terms, -1), image.dtype)


def _grid_points(image: Tensor, flow: Tensor, sampler: Sampler) -> list[Tensor]:
    """A grid's points as coordinates for each axis of the image. A grid lists the last axis first."""
    rank = image.rank - 2
    if rank < 1 or flow.rank != image.rank:
        raise Malformed(
            f"a grid of shape {list(flow.shape)} does not fit an input of shape {list(image.shape)}"
        )
    flow = flatten(with_shape(flow, (image.shape[0], *flow.shape[1:-1], rank)), 1, rank + 1).settled()
    batch, point = grid(flow.shape[:2])
    return [
        sampler.unnormalised(take(flow, batch, point, rank - 1 - axis).widened(), length)
        for axis, length in enumerate(image.shape[2:])
    ]


def grid_sample(image: Tensor, flow: Tensor, sampler: Sampler) -> Tensor:
    return sample(image, _grid_points(image, flow, sampler), sampler).reshape(
        (*image.shape[:2], *flow.shape[1:-1])
    )


def grid_sample_gradients(gradient: Tensor, image: Tensor, flow: Tensor, sampler: Sampler) -> list[Tensor]:
    """The gradients of grid sampling for the image and for the grid."""
    lengths = image.shape[2:]
    stencil = _stencil(_grid_points(image, flow, sampler), lengths, sampler)
    position, weight, *slopes = together(
        stencil.position, stencil.weight, *map(stencil.slope, range(len(lengths)))
    )
    (batch, count, taps), channels = position.shape, image.shape[1]
    gradient = gradient.widened().reshape((batch, channels, count))
    updates = flatten(swap_axes(gradient)[:, :, None] * weight[..., None], 1, 3)
    zeros = full((batch, product(lengths), channels), 0, gradient.dtype)
    for_image = swap_axes(scatter_rows(zeros, position.reshape((batch, count * taps)), updates, add))
    pull = reduce_sum(_around(image, position, lambda values: values.widened() * gradient[..., None]), 1)
    scaled = [
        slope * (sampler.extent(length, slope) * 0.5) for slope, length in zip(slopes, lengths, strict=True)
    ]
    for_flow = reduce_sum(stack(scaled[::-1], 2) * pull[:, :, None], -1)
    return [
        rounded(for_image.reshape(image.shape), image.dtype),
        rounded(for_flow.reshape(flow.shape), flow.dtype),
    ]


def affine_grid(theta: Tensor, lengths: Sequence[Dim], *, align_corners: bool) -> Tensor:
    """The grid that the matrices `theta`, shaped `(batch, rank, rank + 1)`, make of an even one."""
    rank = len(lengths)
    wide = with_shape(theta, (theta.shape[0], rank, rank + 1)).widened()
    batch, *indices, row = grid((theta.shape[0], *lengths, rank))
    result = take(wide, batch, row, rank)
    for column, (index, length) in enumerate(zip(indices[::-1], lengths[::-1], strict=True)):
        even = (2 * index + 1 - length).to(wide.dtype) / (smax(length - 1, 1) if align_corners else length)
        result += take(wide, batch, row, column) * even
    return rounded(result, theta.dtype)


def deformable_convolve(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    window: Window,
    *,
    groups: int = 1,
    offset_groups: int = 1,
) -> Tensor:
    """A convolution whose taps are moved by `offsets` and scaled by `mask`, both given for each window."""
    (x, w, offsets), dtype = promoted(x, w, offsets)
    sizes, totals = [slide.size for slide in window], sliding.counts(window, x.shape[2:])
    batch, channels, taps, places = x.shape[0], w.shape[1] * groups, product(sizes), product(totals)
    planes = (batch * offset_groups, channels // offset_groups)
    offsets = offsets.reshape((planes[0], taps, len(window), places))
    plane, point = grid((planes[0], taps * places))
    tap, place = unravel_index(point, [taps, places])
    regular = zip(window, unravel_index(place, totals), unravel_index(tap, sizes), strict=True)
    points = [
        slide.position(index, element) + take(offsets, plane, tap, axis, place)
        for axis, (slide, index, element) in enumerate(regular)
    ]
    columns = sample(x.reshape((*planes, *x.shape[2:])), points, Sampler())
    if mask is not None:
        columns *= mask.reshape((planes[0], 1, taps * places))
    depth = w.shape[1] * taps
    y = matmul(
        w.reshape((groups, w.shape[0] // groups, depth)), columns.reshape((batch, groups, depth, places))
    )
    y = y.reshape((batch, w.shape[0], *totals))
    return rounded(y if bias is None else y + along(bias, 1, y), dtype)
