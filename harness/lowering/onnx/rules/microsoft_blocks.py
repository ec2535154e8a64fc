"""The com.microsoft ops whose weights are quantised in blocks, to a few bits each."""

from __future__ import annotations

import functools
from statistics import NormalDist

from harness.lowering.core.casts import bitcast
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import as_tensor, constant, full, grid
from harness.lowering.core.dims import ceildiv
from harness.lowering.core.dtypes import float8_e4m3fn, float32, int64, uint8
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take, wrap_negative
from harness.lowering.core.layout import swap_axes, view
from harness.lowering.core.quantization import (
    dequantize,
    quantize,
    read_codes,
    spread,
)
from harness.lowering.core.recurrent import linear
from harness.lowering.core.slicing import replaced
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse
from harness.lowering.onnx import registry

rule = functools.partial(registry.rule, domain="com.microsoft")


@rule("MatMulNBits")
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    k: int,
    n: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """`accuracy_level` only allows a runtime to be less exact than this."""
    if weight_prepacked:
        raise Refuse("its weights are packed for one kind of device: quantise the model without prepacking")
    if b.size == 0:
        return full((*a.shape[:-1], n), 0, a.dtype) + (0 if bias is None else bias)
    blocks, (row, column) = ceildiv(k, block_size), grid([k, n])
    block = row / block_size if groups is None else take(groups, row).to(int64)
    if zero_points is None:
        zero = as_tensor(2 ** (bits - 1))
    elif zero_points.dtype == uint8:
        zero = read_codes(zero_points.reshape((n, ceildiv(blocks * bits, 8))), [column, block], bits)
    else:
        zero = take(zero_points.reshape((n, blocks)), column, block)
    codes = read_codes(b.reshape((n, blocks * block_size * bits // 8)), [column, row], bits)
    y = matmul(a, (codes.to(float32) - zero) * take(scales.reshape((n, blocks)), column, block))
    return (y if bias is None else y + bias).to(a.dtype)


@rule("MatMulBlockQuantizedFp8Weight")
def matmul_fp8_blocks(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    a_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 128,
) -> Tensor:
    x = a if a_scale is None else quantize(a / a_scale.scalar(), None, b.dtype).to(float32) * a_scale.scalar()
    return linear(x, dequantize(b, spread(scales, b, 1, block_size), None).to(a.dtype), bias).to(a.dtype)


@rule("MatMulBlockQuantizedFp4Weight")
def matmul_fp4_blocks(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    overall: Tensor,
    _a_scale: Tensor | None = None,  # the op's schema says that it has no effect
    bias: Tensor | None = None,
    *,
    block_size: int = 16,
) -> Tensor:
    levels = constant([sign * x for sign in (1, -1) for x in (0, 0.5, 1, 1.5, 2, 3, 4, 6)], float32)
    weights = take(levels, read_codes(b, grid([b.shape[0], 2 * b.shape[1]]), 4)) * overall.scalar()
    steps = spread(bitcast(scales, float8_e4m3fn).to(float32), weights, 1, block_size)
    return linear(a, (weights * steps).to(a.dtype), bias).to(a.dtype)


def _normal_levels() -> list[float]:
    """NF4: evenly spaced quantiles of the normal distribution, seven below zero and eight above it."""
    quantile, last = NormalDist().inv_cdf, 1 - (1 / 32 + 1 / 30) / 2
    levels = [quantile(0.5 + (last - 0.5) * step / (7 if step < 0 else 8)) for step in range(-7, 9)]
    return [level / levels[-1] for level in levels]


@rule("MatMulBnb4")
def matmul_bnb4(
    a: Tensor,
    b: Tensor,
    largest: Tensor,
    *,
    k: int,
    n: int,
    block_size: int,
    quant_type: int,
    trans_b: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """The weights are codes for FP4 (0) or NF4 (1) levels, the high half of a byte first."""
    fp4 = [sign * level / 12 for sign in (1, -1) for level in (0, 1 / 16, 8, 12, 4, 6, 2, 3)]
    levels = constant(_normal_levels() if quant_type else fp4, float32)
    row, column = grid([n, k])
    index = row * k + column
    weights = take(levels, read_codes(b, [index ^ 1], 4)) * take(largest, index / block_size)
    return matmul(a, swap_axes(weights) if trans_b else weights).to(a.dtype)


@rule("GatherBlockQuantized")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only the rows that are asked for are dequantised. An index out of range gives zeros."""
    axis, packed = data.axis(gather_axis), data.dtype == uint8
    sizes = replaced(data.shape, data.rank - 1, data.shape[-1] * (8 // bits if packed else 1))
    shape = (*sizes[:axis], *indices.shape, *sizes[axis + 1 :])
    chosen = view(wrap_negative(indices, sizes[axis]), shape, range(axis, axis + indices.rank))
    point = [*grid(shape)[:axis], chosen, *grid(shape)[axis + indices.rank :]]
    block = replaced(point, data.axis(quantize_axis), point[quantize_axis] / block_size if block_size else 0)

    def read(x: Tensor, at: list[Tensor]) -> Tensor:
        return read_codes(x, at, bits) if packed else take(x, *at)

    zero = as_tensor(2 ** (bits - 1) if packed else 0) if zero_points is None else read(zero_points, block)
    y = dequantize(read(data, point), take(scales, *block), zero)
    return where((chosen >= 0) & (chosen < sizes[axis]), y, 0).to(scales.dtype)
