"""Resize and Upsample. Coordinates are in float32, as onnxruntime's are, so that ties fall alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.lowering.core import resampling
from harness.lowering.core.creation import arange, as_tensor, constant, vector
from harness.lowering.core.dims import Dim, nonnegative, smax
from harness.lowering.core.dtypes import DType, float32, int64
from harness.lowering.core.elementwise import maximum, minimum, where
from harness.lowering.core.functions import ceil, floor, trunc
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import along, distinct_axes, with_shape
from harness.lowering.core.resampling import LINEAR, Filter, to_index
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, NeedsShapes
from harness.lowering.onnx.axes import has_open_length
from harness.lowering.onnx.registry import LATEST, rule

_CROP = "tf_crop_and_resize"
_EXACT_SCALE = 256  # a multiple of 1/256 times a size is taken to be exact in float32

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: ceil(x - 0.5),
    "round_prefer_ceil": lambda x: floor(x + 0.5),
    "floor": floor,
    "ceil": ceil,
}


@dataclass(frozen=True)
class _Axis:
    length: Dim
    size: Dim
    scale: Tensor | None = None  # None: size / length

    def ratio(self, dtype: DType) -> Tensor:
        return as_tensor(self.size, dtype) / self.length if self.scale is None else self.scale.to(dtype)

    @property
    def unchanged(self) -> bool:
        return self.size == self.length and (self.scale is None or self.scale.constant() == 1)


def _elements(values: Tensor, count: int) -> list[Tensor]:
    values = with_shape(values, [count])
    return [take(values, position) for position in range(count)]


def _by_scales(lengths: Sequence[Dim], scales: Tensor) -> list[_Axis]:
    scales = with_shape(scales, [len(lengths)])
    known = scales.constant()
    if known is not None and not all(known > 0):
        raise Malformed(f"the scales {known.tolist()} are not all positive")
    factors = _elements(scales, len(lengths))
    if known is not None:
        return list(map(_Axis, lengths, map(_scaled_size, lengths, factors), factors))
    sizes = (vector(lengths).to(float32) * scales).to(int64).dims()  # one kernel for all axes
    return list(map(_Axis, lengths, map(nonnegative, sizes), factors))


def _scaled_size(length: Dim, scale: Tensor) -> Dim:
    known = scale.constant()
    if known is not None and (parts := float(known) * _EXACT_SCALE).is_integer():
        return length * int(parts) // _EXACT_SCALE  # so that the size stays symbolic
    return nonnegative((as_tensor(length, float32) * scale).to(int64).item())


def _by_sizes(lengths: Sequence[Dim], given: Tensor, policy: str, dtype: DType) -> list[_Axis]:
    axes = list(map(_Axis, lengths, map(nonnegative, with_shape(given, [len(lengths)]).dims())))
    if policy == "stretch":
        return axes
    if policy not in ("not_larger", "not_smaller"):
        raise Malformed(f"unknown keep_aspect_ratio_policy {policy!r}")
    scale = functools.reduce(minimum if policy == "not_larger" else maximum, (a.ratio(dtype) for a in axes))
    sizes = (vector(lengths).to(dtype) * scale + 0.5).to(int64).dims()
    return [_Axis(length, nonnegative(size), scale) for length, size in zip(lengths, sizes, strict=True)]


def _centres(axis: _Axis, mode: str, dtype: DType) -> Tensor:
    """Where each new element lies on the old axis."""
    index, scale = arange(axis.size).to(dtype), axis.ratio(dtype)
    match mode:
        case "half_pixel":
            return (index + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            return where(axis.size > 1, (index + 0.5) / scale - 0.5, 0)
        case "half_pixel_symmetric":
            offset = as_tensor(axis.length, dtype) / 2 * (1 - axis.size / (scale * axis.length))
            return offset + (index + 0.5) / scale - 0.5
        case "align_corners":
            return index * (axis.length - 1) / smax(axis.size - 1, 1)
        case "asymmetric":
            return index / scale
        case "tf_half_pixel_for_nn":
            return where(scale == 1, index, (index + 0.5) / scale)
    raise Malformed(f"unknown coordinate_transformation_mode {mode!r}")


def _cropped_centres(axis: _Axis, start: Tensor, end: Tensor) -> Tensor:
    last = axis.length - 1
    spread = start * last + arange(axis.size).to(start.dtype) * (end - start) * last / smax(axis.size - 1, 1)
    return where(axis.size > 1, spread, 0.5 * (start + end) * last)


def _filter(mode: str, cubic_coeff_a: float = -0.75) -> Filter:
    if mode not in ("linear", "bilinear", "cubic"):
        raise Malformed(f"unknown mode {mode!r}")
    return resampling.cubic(cubic_coeff_a) if mode == "cubic" else LINEAR


def _restored(wide: Tensor, like: Tensor, *, truncates: bool) -> Tensor:
    """The spec leaves the rounding of integers open. onnxruntime truncates them unless it antialiases."""
    return resampling.narrowed(trunc(wide) if truncates and like.dtype.is_integer else wide, like.dtype)


@rule("Resize", opsets=range(11, LATEST))
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    dtype = float32 if mode == "nearest" else resampling.weight_type(x)
    plan = _plan(x, axes, scales, sizes, keep_aspect_ratio_policy, dtype)
    if coordinate_transformation_mode == _CROP:
        centres = _crop(plan, roi, dtype)
    else:
        changed = {a: axis for a, axis in plan.items() if not axis.unchanged}
        centres = {a: _centres(axis, coordinate_transformation_mode, dtype) for a, axis in changed.items()}
    if mode == "nearest":
        if nearest_mode not in _ROUNDINGS:
            raise Malformed(f"unknown nearest_mode {nearest_mode!r}")
        y = resampling.pick(x, {a: to_index(_ROUNDINGS[nearest_mode](at)) for a, at in centres.items()})
    else:
        taps = functools.partial(
            resampling.filter_taps, kind=_filter(mode, cubic_coeff_a), exclude_outside=bool(exclude_outside)
        )
        shrink = {a: 1 / plan[a].ratio(dtype) if antialias else None for a in centres}
        wide = resampling.resample(
            x, {a: taps(at, x.shape[a], shrink=shrink[a]) for a, at in centres.items()}
        )
        y = _restored(wide, x, truncates=not antialias)
    for a, at in centres.items() if coordinate_transformation_mode == _CROP else ():
        y = where(along((at < 0) | (at > x.shape[a] - 1), a, y), constant(extrapolation_value).to(x.dtype), y)
    return y


def _plan(
    x: Tensor,
    axes: Sequence[int] | None,
    scales: Tensor | None,
    sizes: Tensor | None,
    policy: str,
    dtype: DType,
) -> dict[int, _Axis]:
    axes = distinct_axes(range(x.rank) if axes is None else axes, x.rank)
    lengths = [x.shape[axis] for axis in axes]
    if has_open_length(sizes) and scales is not None and scales.size != 0:
        if has_open_length(scales):
            raise NeedsShapes("which of scales and sizes is empty is known only at run time")
        sizes = None
    if sizes is not None and sizes.size != 0:
        return dict(zip(axes, _by_sizes(lengths, sizes, policy, dtype), strict=True))
    if scales is None or scales.size == 0:
        raise Malformed("either scales or sizes is required")
    return dict(zip(axes, _by_scales(lengths, scales), strict=True))


def _crop(plan: dict[int, _Axis], roi: Tensor | None, dtype: DType) -> dict[int, Tensor]:
    count = len(plan)
    roi = constant([0] * count + [1] * count) if roi is None or roi.size == 0 else roi
    corners = _elements(roi.to(dtype), 2 * count)
    return {
        a: _cropped_centres(axis, start, end)
        for (a, axis), start, end in zip(plan.items(), corners[:count], corners[count:], strict=True)
        if not (axis.unchanged and start.constant() == 0 and end.constant() == 1)
    }


@rule("Resize", opsets=range(10, 11))
@rule("Upsample", opsets=range(9, LATEST))
def resize_asymmetric(x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    """Before opset 11, `nearest` rounds down when an axis grows, and up when it shrinks."""
    if mode != "nearest":
        return resize(x, None, scales, coordinate_transformation_mode="asymmetric", mode=mode)
    indices = {}
    for a, axis in enumerate(_by_scales(x.shape, scales)):
        if not axis.unchanged:
            at = _centres(axis, "asymmetric", float32)
            indices[a] = to_index(where(axis.ratio(float32) < 1, ceil(at), floor(at)))
    return resampling.pick(x, indices)


@rule("Upsample", opsets=range(7, 9))
def upsample_by_attribute(x: Tensor, *, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    return resize_asymmetric(x, constant(scales, float32), mode=mode)
