"""Fake quantisation, as training uses it: values are rounded to a grid of codes, and stay floats."""

from __future__ import annotations

from harness.lowering.aten.registry import aten, mutate, rule
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import float32, float64, int32
from harness.lowering.core.elementwise import clip, is_inf, maximum, minimum, where
from harness.lowering.core.functions import round_even
from harness.lowering.core.quantization import spread
from harness.lowering.core.reduction import reduce_max, reduce_min, reduce_sum
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Refuse

_SMALLEST_SCALE = 6.1e-5  # that of the fused observer: about the least normal float16


def _snapped(codes: Tensor, scale: Tensor, zero_point: Tensor, low: int, high: int) -> list[Tensor]:
    """The values of the codes once they are clamped, and which were in range. NaN gets the lowest code."""
    clamped = where(codes >= low, minimum(codes, high), low)
    return [(clamped - zero_point).to(float32) * scale, (codes >= low) & (codes <= high)]


@rule(aten.fake_quantize_per_tensor_affine_cachemask)
def per_tensor(x: Tensor, scale: Operand, zero_point: Operand, low: int, high: int) -> list[Tensor]:
    scale, zero_point = as_tensor(scale, float32), as_tensor(zero_point, float32)
    return _snapped(round_even(x.widened() * (1 / scale)) + zero_point, scale, zero_point, low, high)


@rule(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams)
def switched(x: Tensor, scale: Tensor, zero_point: Tensor, on: Tensor, low: int, high: int) -> list[Tensor]:
    return _if_on(on, x, per_tensor(x, scale.scalar(), zero_point.scalar().to(int32), low, high))


def _if_on(flag: Tensor, x: Tensor, results: list[Tensor]) -> list[Tensor]:
    on = flag.scalar() != 0
    return [where(on, results[0].to(x.dtype), x), results[1] | ~on]


@rule(aten.fake_quantize_per_channel_affine_cachemask)
def per_channel(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, low: int, high: int) -> list[Tensor]:
    """A zero point that is a float is added before the rounding."""
    scale, shift = (spread(parameter, x, axis).to(float32) for parameter in (scale, zero_point))
    if not zero_point.dtype.is_float:
        return per_tensor(x, scale, shift, low, high)
    return _snapped(round_even(x.widened() * (1 / scale) + shift), scale, shift, low, high)


def _learned(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, low: int, high: int) -> list[Tensor]:
    whole = clip(round_even(zero_point), low, high)
    return [spread(parameter, x, axis).to(float32) for parameter in (scale, whole)]


@rule(aten._fake_quantize_learnable_per_channel_affine)
def learnable(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, low: int, high: int, _factor: float
) -> Tensor:
    scale, zero_point = _learned(x, scale, zero_point, axis, low, high)
    return per_tensor(x, scale, zero_point, low, high)[0]


@rule(aten._fake_quantize_learnable_per_channel_affine_backward)
def learnable_backward(
    grad: Tensor, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, low: int, high: int, factor: float
) -> list[Tensor]:
    others = [other for other in range(x.rank) if scale.size == 1 or other != x.axis(axis)]
    step, shift = _learned(x, scale, zero_point, axis, low, high)
    grad, x = grad.to(float32), x.to(float32)
    codes = round_even(x * (1 / step) + shift)
    value, inside = _snapped(codes, step, shift, low, high)
    slopes = (
        where(inside, (value - x) * (1 / step), clip(codes, low, high) - shift),
        where(inside, 0, -step),
    )
    totals = [reduce_sum(grad * slope * factor, others).reshape(scale.shape) for slope in slopes]
    return [grad * inside.to(float32), *totals]


rule(aten._fake_quantize_learnable_per_tensor_affine)(
    lambda x, scale, zero_point, *rest: learnable(x, scale, zero_point, 0, *rest)
)
rule(aten._fake_quantize_learnable_per_tensor_affine_backward)(
    lambda grad, x, scale, zero_point, *rest: learnable_backward(grad, x, scale, zero_point, 0, *rest)
)


def _covering(least: Tensor, most: Tensor, low: int, high: int, symmetric: bool) -> tuple[Tensor, Tensor]:
    """The scale and zero point with which the codes cover a range and zero."""
    least, most, half = minimum(least, 0), maximum(most, 0), (high - low) // 2
    centred = (least < 0) & (most > 0) & symmetric
    step = maximum(least / -(half + 1), most / half)
    least, most = where(centred, step * -(half + 1), least), where(centred, step * half, most)
    exact = (most.to(float64) - least.to(float64)) / (high - low)
    empty = is_inf(1 / exact.to(float32))
    zero_point = where(empty, low if abs(low) < abs(high) else high, low - least.to(float64) / exact)
    zero_point = round_even(clip(where(centred, (low + high) / 2, zero_point), low, high))
    return where(empty, 0.1, maximum(exact, _SMALLEST_SCALE)).to(float32), zero_point.to(int32)


@rule(aten._fused_moving_avg_obs_fq_helper)
def observe_and_quantize(
    x: Tensor,
    observer_on: Tensor,
    quantizer_on: Tensor,
    running_min: Tensor,
    running_max: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    rate: float,
    low: int,
    high: int,
    axis: int,
    by_channel: bool,
    symmetric: bool,
) -> list[Tensor]:
    """Moves the observed range towards that of `x`, chooses parameters for it, and quantises with them."""
    if running_min.size == 0:
        raise Refuse("its observer gets its size from the first batch: run the model once before the export")
    others = [other for other in range(x.rank) if not by_channel or other != x.axis(axis)]
    observed = []
    for old, extreme in ((running_min, reduce_min), (running_max, reduce_max)):
        now = extreme(x, others).to(old.dtype).reshape(old.shape)
        moved = where(is_inf(old), now, old + rate * (now - old))
        observed.append(where(observer_on.scalar() != 0, moved, old).settled())
        mutate(old, observed[-1])
    chosen = [parameter.settled() for parameter in _covering(observed[0], observed[1], low, high, symmetric)]
    for old, new in zip((scale, zero_point), chosen, strict=True):
        mutate(old, where(quantizer_on.scalar() != 0, new.to(old.dtype), old))
    return _if_on(quantizer_on, x, per_channel(x, chosen[0], chosen[1], axis, low, high))
