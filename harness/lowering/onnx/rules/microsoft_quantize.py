"""The com.microsoft ops that onnxruntime's quantisers leave in a model."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import sigmoid
from harness.lowering.core.layout import move_axis, swap_axes
from harness.lowering.core.quantization import (
    centred_matmul,
    dequantize,
    product_scale,
    quantize,
    quantize_by_range,
    spread,
)
from harness.lowering.core.reduction import mean
from harness.lowering.core.slicing import concat
from harness.lowering.core.softmax import softmax
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx import registry
from harness.lowering.onnx.delegation import as_other_op
from harness.lowering.onnx.registry import Node

rule = functools.partial(registry.rule, domain="com.microsoft")


def _real(codes: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return dequantize(codes, scale.scalar(), None if zero is None else zero.scalar())


def _codes(y: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    """Without a zero point, the type is that of `like`."""
    dtype = (like if zero is None else zero).dtype
    return quantize(y / scale.scalar(), None if zero is None else zero.scalar(), dtype)


def _unary(op: str, function: Callable[..., Tensor]) -> None:
    @rule(op)
    def on_codes(
        x: Tensor,
        x_scale: Tensor,
        x_zero: Tensor | None,
        y_scale: Tensor,
        y_zero: Tensor | None = None,
        *,
        channels_last: int = 0,
        node: Node,
        **attributes: Any,
    ) -> Tensor:
        real = _real(move_axis(x, -1, 1) if channels_last else x, x_scale, x_zero)
        y = _codes(function(real, node, **attributes), y_scale, y_zero, x)
        return move_axis(y, 1, -1) if channels_last else y


def _softmax(x: Tensor, _node: Node, *, opset: int, axis: int = -1) -> Tensor:
    return softmax(x, axis if opset >= 13 else range(x.axis(axis), x.rank))


_unary("QLinearSigmoid", lambda x, _: sigmoid(x))
_unary("QLinearLeakyRelu", lambda x, _, alpha=0.01: where(x < 0, x * alpha, x))
_unary("QLinearSoftmax", _softmax)
_unary("QLinearReduceMean", lambda x, _, axes, keepdims: mean(x, axes, keepdims=bool(keepdims)))
_unary("QLinearGlobalAveragePool", lambda x, _: mean(x, range(2, x.rank), keepdims=True))
_unary("QLinearAveragePool", lambda x, node, **window: as_other_op("", "AveragePool", [x], window, node))


def _binary(op: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(op)
    def on_codes(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
        y_scale: Tensor,
        y_zero: Tensor | None = None,
    ) -> Tensor:
        return _codes(function(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), y_scale, y_zero, a)


_binary("QLinearAdd", operator.add)
_binary("QLinearMul", operator.mul)


@rule("QLinearWhere")
def qlinear_where(condition: Tensor, *operands: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = operands
    return _codes(where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), y_scale, y_zero, a)


@rule("QLinearConcat")
def qlinear_concat(y_scale: Tensor, y_zero: Tensor, *operands: Tensor, axis: int) -> Tensor:
    triples = zip(operands[::3], operands[1::3], operands[2::3], strict=True)
    return concat([_codes(_real(*triple), y_scale, y_zero, triple[0]) for triple in triples], axis)


@rule("MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = centred_matmul(a, b, a_zero, b_zero) * product_scale(a, b, a_scale, b_scale)
    return (y if bias is None else y + bias).to(a_scale.dtype)


@rule("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, a_scale, a_zero = quantize_by_range(a)
    return matmul_integer_to_float(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


@rule("QGemm")
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    a, b = swap_axes(a) if trans_a else a, swap_axes(b) if trans_b else b
    y, scale = centred_matmul(a, b, a_zero, b_zero), product_scale(a, b, alpha * a_scale, b_scale)
    y = y if c is None else y + c.expand(y.shape)
    if y_scale is None or y_zero is None:
        return y * scale
    return quantize(y * (scale / y_scale.scalar()), y_zero.scalar(), y_zero.dtype)


@rule("QAttention")
def qattention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    node: Node,
    **attributes: Any,
) -> Any:
    weight_zero = None if weight_zero is None else spread(weight_zero, weight, 1)
    real = _real(x, x_scale, x_zero), dequantize(weight, spread(weight_scale, weight, 1), weight_zero)
    inputs = [*(item.to(bias.dtype) for item in real), bias, mask, past]
    return as_other_op("com.microsoft", "Attention", inputs, attributes, node)


@rule("QEmbedLayerNormalization")
def qembed_layer_normalization(
    ids: Tensor, segment_ids: Tensor | None, *operands: Any, node: Node, **attributes: Any
) -> Any:
    """Three embeddings, gamma and beta come as codes; after the mask come their scales and zero points."""
    triples = zip(operands[:5], operands[6:11], operands[11:], strict=True)
    tables = [None if triple[0] is None else _real(*triple) for triple in triples]
    inputs = [ids, segment_ids, *tables, operands[5]]
    return as_other_op("com.microsoft", "EmbedLayerNormalization", inputs, attributes, node)
