"""Linear quantisation, and codes of a few bits that are packed into bytes."""

from __future__ import annotations

from harness.lowering.core.builder import current
from harness.lowering.core.casts import convert
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import grid
from harness.lowering.core.dims import ceildiv, equal
from harness.lowering.core.dtypes import DType, float32, int32, uint8
from harness.lowering.core.elementwise import maximum, minimum, where
from harness.lowering.core.functions import round_even
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import squeeze, unsqueeze
from harness.lowering.core.reduction import reduce_max, reduce_min
from harness.lowering.core.slicing import replaced
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed


def spread(parameter: Tensor, like: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point for the whole tensor, for each index along `axis`, or for each block of them."""
    if parameter.size == 1:
        return parameter.scalar()
    if not block_size:
        if parameter.rank != 1:
            raise Malformed(f"a scale or zero point of shape {list(parameter.shape)} needs a block size")
        if like.rank == 0 or not -like.rank <= axis < like.rank:
            return parameter.scalar()  # its length is open, and can only be 1
        return unsqueeze(parameter, range(1, like.rank - like.axis(axis))).expand(like.shape)
    axis, points = like.axis(axis), grid(like.shape)
    fits = equal(parameter.shape[axis], ceildiv(like.shape[axis], block_size))
    current().require(fits, f"there is not one scale or zero point for each block of {block_size}")
    return take(parameter, *replaced(points, axis, points[axis] / block_size))


def centred(codes: Tensor, zero_point: Tensor | None) -> Tensor:
    """`codes - zero_point`, in a type that holds it exactly."""
    dtype = float32 if codes.dtype.is_float else int32
    return codes.to(dtype) if zero_point is None else codes.to(dtype) - zero_point.to(dtype)


def dequantize(codes: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    """`(codes - zero_point) * scale`, as float32."""
    return centred(codes, zero_point).to(float32) * scale.to(float32)


def quantize(steps: Tensor, zero_point: Tensor | None, dtype: DType, *, saturate: bool = True) -> Tensor:
    """The codes for values that are already divided by their scale. NaN gives the lowest integer."""
    value = steps.widened() if dtype.is_float else round_even(steps.widened())
    value = value if zero_point is None else value + zero_point.to(value.dtype)
    if dtype.is_float:
        return convert(value, dtype, saturate=saturate)
    low, high = dtype.limits
    return where(value > low, minimum(value, high), low).to(dtype)


def quantize_by_range(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 codes, with the scale and zero point that just cover `x` and zero."""
    low, high = minimum(reduce_min(x), 0), maximum(reduce_max(x), 0)
    scale = where(high == low, 1, (high - low) / 255).settled()
    zero_point = quantize(-low / scale, None, uint8).settled()
    return quantize(x / scale, zero_point, uint8), scale, zero_point


def _per_row(parameter: Tensor, matrix: Tensor) -> Tensor:
    """A parameter of a product's left operand, where a vector has an element for each row."""
    if parameter.size == 1 or matrix.rank == 1:
        return parameter.scalar()
    return parameter[:, None] if parameter.rank == 1 else parameter


def _per_column(parameter: Tensor, matrix: Tensor) -> Tensor:
    return parameter.scalar() if parameter.size == 1 or matrix.rank == 1 else parameter


def centred_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    a_zero = None if a_zero is None else _per_row(a_zero, a).expand(a.shape)
    b_zero = None if b_zero is None else _per_column(b_zero, b).expand(b.shape)
    return matmul(centred(a, a_zero), centred(b, b_zero))


def product_scale(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    """The scale of `centred_matmul(a, b, ...)`, as float32."""
    scale = _per_row(a_scale, a).to(float32) * _per_column(b_scale, b).to(float32)
    lost = [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1 and scale.rank >= 2]
    return squeeze(scale, lost)


def read_codes(packed: Tensor, indices: list[Tensor], width: int) -> Tensor:
    """`take`, as int32, where each byte along the last axis holds `8 / width` codes, the lowest first."""
    if width not in (1, 2, 4, 8):
        raise Malformed(f"codes of {width} bits do not fill a byte")
    start = indices[-1] * width
    return take(packed, *indices[:-1], start >> 3).to(int32) >> (start & 7).to(int32) & 2**width - 1
