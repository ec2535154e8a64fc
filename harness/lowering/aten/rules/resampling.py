"""Upsampling and grid sampling, and their gradients."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core import resampling, warping
from harness.lowering.core.creation import arange, as_tensor
from harness.lowering.core.dims import Dim, equal, smax
from harness.lowering.core.dtypes import DType, float32, int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.resampling import LINEAR, Filter, Taps, cubic, lanczos, weight_type
from harness.lowering.core.tensor import Tensor

Sizes = Sequence[Dim]
Scale = float | None


def _axes(shape: Sizes, sizes: Sizes, scales: Sequence[Scale]) -> dict[int, tuple[Dim, Dim, Scale]]:
    """The old size, the new size and the scale of each axis that may change."""
    axes = enumerate(zip(shape[2:], sizes, scales, strict=True), 2)
    return {
        a: (length, size, scale)
        for a, (length, size, scale) in axes
        if length != size or scale not in (None, 1)
    }


def _step(length: Dim, size: Dim, scale: Scale, dtype: DType, align_corners: bool = False) -> Tensor:
    """How far apart the new elements lie on the old axis."""
    if align_corners:
        return where(size > 1, as_tensor(length - 1, dtype) / smax(size - 1, 1), 0)
    return as_tensor(1 / scale, dtype) if scale else as_tensor(length, dtype) / size


def _nearest(offset: float, length: Dim, size: Dim, scale: Scale) -> Tensor:
    index = arange(size)
    found = ((index.to(float32) + offset) * _step(length, size, scale, float32)).to(int64)
    if offset or scale is None:
        return found
    # The older op ignores its scale where the size stays or doubles.
    return where(equal(size, length), index, where(equal(size, 2 * length), index >> 1, found))


def upsample_nearest(offset: float, x: Tensor, sizes: Sizes, *scales: Scale) -> Tensor:
    return resampling.pick(
        x, {a: _nearest(offset, *axis) for a, axis in _axes(x.shape, sizes, scales).items()}
    )


def upsample_nearest_backward(
    offset: float, grad: Tensor, sizes: Sizes, shape: Sizes, *scales: Scale
) -> Tensor:
    indices = {a: _nearest(offset, *axis) for a, axis in _axes(shape, sizes, scales).items()}
    taps = {a: resampling.single_taps(index, weight_type(grad)) for a, index in indices.items()}
    return resampling.resample_gradient(grad, taps, shape)


def _taps(
    kind: Filter,
    antialias: bool,
    dtype: DType,
    shape: Sizes,
    sizes: Sizes,
    align_corners: bool,
    *scales: Scale,
) -> dict[int, Taps]:
    taps = {}
    for axis, (length, size, scale) in _axes(shape, sizes, scales).items():
        index, step = arange(size).to(dtype), _step(length, size, scale, dtype, align_corners)
        if antialias or kind is LINEAR:  # these copy an axis whose size stays, whatever its scale
            step = where(equal(size, length), 1, step)
        centres = step * index if align_corners and not antialias else step * (index + 0.5) - 0.5
        shrink = step if antialias else None
        taps[axis] = resampling.filter_taps(centres, length, kind, shrink=shrink, exclude_outside=antialias)
    return taps


def upsample(
    kind: Filter, antialias: bool, x: Tensor, sizes: Sizes, align_corners: bool, *scales: Scale
) -> Tensor:
    taps = _taps(kind, antialias, weight_type(x), x.shape, sizes, align_corners, *scales)
    return resampling.narrowed(resampling.resample(x, taps), x.dtype)


def upsample_backward(
    kind: Filter,
    antialias: bool,
    grad: Tensor,
    sizes: Sizes,
    shape: Sizes,
    align_corners: bool,
    *scales: Scale,
) -> Tensor:
    taps = _taps(kind, antialias, weight_type(grad), shape, sizes, align_corners, *scales)
    return resampling.resample_gradient(grad, taps, shape)


_NEAREST = {
    **{f"upsample_nearest{rank}d": 0.0 for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": 0.5 for rank in (1, 2, 3)},
}
_FILTERED = {
    "upsample_linear1d": LINEAR,
    "upsample_bilinear2d": LINEAR,
    "upsample_trilinear3d": LINEAR,
    "upsample_bicubic2d": cubic(-0.75),
    "_upsample_bilinear2d_aa": LINEAR,
    "_upsample_bicubic2d_aa": cubic(-0.5),
    "_upsample_lanczos2d_aa": lanczos(3),
}

for _name, _offset in _NEAREST.items():
    rule(f"aten.{_name}.default")(functools.partial(upsample_nearest, _offset))
    rule(f"aten.{_name}_backward.default")(functools.partial(upsample_nearest_backward, _offset))
for _name, _kind in _FILTERED.items():
    rule(f"aten.{_name}.default")(functools.partial(upsample, _kind, _name.endswith("_aa")))
    rule(f"aten.{_name}_backward.default")(functools.partial(upsample_backward, _kind, _name.endswith("_aa")))


def _sampler(interpolation: int, padding: int, align_corners: bool) -> warping.Sampler:
    kind = (LINEAR, None, cubic(-0.75))[interpolation]
    return warping.Sampler(kind, ("zeros", "border", "reflection")[padding], align_corners)


@rule(aten.grid_sampler_2d, aten.grid_sampler_3d, aten._grid_sampler_2d_cpu_fallback)
def grid_sampler(x: Tensor, grid: Tensor, interpolation: int, padding: int, align_corners: bool) -> Tensor:
    return warping.grid_sample(x, grid, _sampler(interpolation, padding, align_corners))


@rule(
    aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward, aten._grid_sampler_2d_cpu_fallback_backward
)
def grid_sampler_backward(
    grad: Tensor,
    x: Tensor,
    grid: Tensor,
    interpolation: int,
    padding: int,
    align_corners: bool,
    *_wanted: object,
) -> list[Tensor]:
    return warping.grid_sample_gradients(grad, x, grid, _sampler(interpolation, padding, align_corners))


@rule(aten.affine_grid_generator)
def affine_grid(theta: Tensor, shape: Sizes, align_corners: bool) -> Tensor:
    return warping.affine_grid(theta, shape[2:], align_corners=align_corners)
