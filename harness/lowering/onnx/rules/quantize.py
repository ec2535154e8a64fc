"""Linear quantisation, and the products and convolutions of quantised tensors."""

from __future__ import annotations

from typing import Any

from harness.lowering.core import quantization
from harness.lowering.core.dtypes import DType, float8_e8m0fnu, float32, float64, int32, uint8, uint16, uint32
from harness.lowering.core.layout import along, move_axis
from harness.lowering.core.quantization import centred, centred_matmul, dequantize, quantize, spread
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.protos import dtype_of
from harness.lowering.onnx.registry import rule
from harness.lowering.onnx.rules.convolution import conv


def _precision(scale: Tensor) -> DType:
    return {int32: float64, float8_e8m0fnu: float32}.get(scale.dtype, scale.dtype)


@rule("QuantizeLinear")
@rule("QuantizeLinear", domain="com.microsoft")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = dtype_of(output_dtype) if output_dtype else uint8 if zero_point is None else zero_point.dtype
    if zero_point is not None and zero_point.dtype != dtype:
        raise Malformed(f"output_dtype is {dtype}, but the zero point is {zero_point.dtype}")
    division = dtype_of(precision) if precision else _precision(scale)
    steps = (x.to(division) / spread(scale.to(division), x, axis, block_size)).to(division)
    zero_point = None if zero_point is None else spread(zero_point, x, axis, block_size)
    return quantize(steps, zero_point, dtype, saturate=bool(saturate))


@rule("DequantizeLinear")
@rule("DequantizeLinear", domain="com.microsoft")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    zero_point = None if zero_point is None else spread(zero_point, x, axis, block_size)
    y = dequantize(x, spread(scale, x, axis, block_size), zero_point)
    return y.to(dtype_of(output_dtype) if output_dtype else _precision(scale))


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return quantization.quantize_by_range(x)


@rule("MatMulInteger")
@rule("MatMulInteger16", domain="com.microsoft")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    y = centred_matmul(a, b, a_zero, b_zero)
    return y.to(uint32) if a.dtype == b.dtype == uint16 else y


@rule("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    y = centred_matmul(a, b, a_zero, b_zero)
    scale = quantization.product_scale(a, b, a_scale, b_scale) / y_scale.scalar()
    return quantize(y * scale, y_zero.scalar(), y_zero.dtype)


@rule("ConvInteger")
def conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **window: Any
) -> Tensor:
    """The zero point goes first, so that padding counts as a real zero."""
    x_zero = None if x_zero is None else x_zero.scalar()
    w_zero = None if w_zero is None else spread(w_zero, w, 0)
    return conv(centred(x, x_zero), centred(w, w_zero), **window)


@rule("QLinearConv")
@rule("QLinearConv", domain="com.microsoft")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    channels_last: int = 0,
    **window: Any,
) -> Tensor:
    y = conv_integer(move_axis(x, -1, 1) if channels_last else x, w, x_zero, w_zero, **window)
    y = y if bias is None else y + along(bias, 1, y)
    scale = spread(x_scale.scalar() * w_scale / y_scale.scalar(), y, 1)
    y = quantize(y * scale, y_zero.scalar(), y_zero.dtype)
    return move_axis(y, 1, -1) if channels_last else y
