"""Quantisation, and arithmetic on quantised tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from harness.cases.generated.onnx import numbers
from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, USUAL, Domain, kind_of
from harness.cases.generated.onnx.oracle import Rejected
from harness.cases.generated.onnx.recipes.windows import filters, image

_SCALES = Domain(0.02, 0.2)
_INTEGERS = ("int8", "uint8", "int16", "uint16")


def _scale(d: Draw, shape: Sequence[int] = (), dtype: str = "float32", domain: Domain = _SCALES) -> Value:
    return d.graph.add(numbers.draw(d.dice, dtype, shape, domain), "constant")


def _zero(d: Draw, dtype: str, shape: Sequence[int] = ()) -> Value:
    """Only integers of up to 16 bits may have another zero point than 0."""
    domain = Domain(0, 0) if kind_of(dtype) == "float" or dtype == "int32" else Domain(-3, 9)
    return d.given(numbers.draw(d.dice, dtype, shape, domain), dtype)


@recipe("DequantizeLinear QuantizeLinear")
def quantize(d: Draw) -> list[Value]:
    quantising = d.op == "QuantizeLinear"
    x = d.x(domain=USUAL if quantising else Domain(whole_range=d.dtype != "int32"))
    spreads = ["tensor"] + ["axis"] * d.has("axis") + ["block"] * d.has("block_size")
    spread, shape = d.pick("spread", spreads) if x.rank else "tensor", []
    named: dict[str, Any] = {"saturate": None} | ({"axis": None} if spread == "tensor" else {})
    if spread != "tensor":
        axis = d.axis(x.rank)
        shape = [x.shape[axis]]
        if spread == "block":
            named["block_size"] = 2
            shape = [*x.shape[:axis], math.ceil(x.shape[axis] / 2), *x.shape[axis + 1 :]]
    real = d.dtype if quantising else d.pick("scale", ("float32", "float16")[: 1 + (d.graph.opset >= 19)])
    stored = d.type_of(2, _INTEGERS) if quantising else d.dtype
    if not quantising and d.has("output_dtype") and d.maybe("output_dtype"):
        named["output_dtype"] = TensorProto.FLOAT16 if real == "float32" else TensorProto.FLOAT
    scale = _scale(d, shape, real if "float" in real else "float32")
    return d.call(x, scale, _zero(d, stored, shape) if d.pick("zero point", (1, 1, 0)) else None, **named)


@recipe("DynamicQuantizeLinear")
def dynamic_quantize(d: Draw) -> list[Value]:
    return d.call(d.x(1), outputs=3)


@recipe("ConvInteger MatMulInteger QLinearConv QLinearMatMul")
def product(d: Draw) -> list[Value]:
    linear = d.op.startswith("QLinear")
    other = d.type_of(3 if linear else 1, ("int8", "uint8"))
    if "Conv" in d.op:
        x = image(d, ANY, most_rank=4)
        shape, attributes = filters(d, x)
    else:
        x = d.x(2, 4, ANY)
        shape, attributes = [x.shape[-1], d.size()], {}
    if 0 in shape:
        raise Rejected("onnxruntime leaves the result of an empty sum unwritten")
    weights = d.tensor(shape, ANY, other)
    if not linear:
        zeros = [
            _zero(d, dtype) if d.maybe(f"zero {n}") else None for n, dtype in enumerate((d.dtype, other))
        ]
        return d.call(x, weights, *zeros, **attributes)
    operands = [x, _scale(d), _zero(d, d.dtype), weights, _scale(d), _zero(d, other)]
    operands += [_scale(d, domain=Domain(0.2, 2)), _zero(d, d.dtype)]
    bias = d.optional("B", shape[:1], Domain(-50, 50), "int32") if d.has("B") else None
    return d.call(*operands, bias, **attributes)
