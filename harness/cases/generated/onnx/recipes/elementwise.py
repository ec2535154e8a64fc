"""Ops that work on each element by itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, NON_ZERO, POSITIVE, UNIT, USUAL, Domain, kind_of
from harness.core.dtypes import BY_NAME

_UNARY = {
    """Abs Asinh Atan Celu Cos Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Selu Shrink Sigmoid
    Sin Softplus Softsign Swish Tanh ThresholdedRelu Ceil Floor Round Cosh Sinh Exp""": USUAL,
    "BitwiseNot Identity Not Sign": ANY,
    "Acos Asin Atanh": UNIT,
    "Log Sqrt": POSITIVE,
    "Acosh": Domain(1.25, 6),
    "Reciprocal": NON_ZERO,
    "Tan": Domain(-1.3, 1.3),
}
_BINARY = {
    "Add Mul Sub": (USUAL, USUAL),
    """And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Or Xor
    StringConcat""": (ANY, ANY),
    "Div Mod": (Domain(-9, 9), NON_ZERO),
    "BitShift": (ANY, Domain(0, 7)),
}
_DOMAINS = {op: domain for ops, domain in _UNARY.items() for op in ops.split()}
_PAIRS = {op: domains for ops, domains in _BINARY.items() for op in ops.split()}
# The text of a number is not fixed by the spec, and the others are for quantised weights.
_CAST_TO = [name for name, dtype in BY_NAME.items() if not dtype.is_narrow]
_FOR_8_BITS: dict[str, Any] = {"saturate": None, "round_mode": None}


@recipe(" ".join(_UNARY))
def unary(d: Draw) -> list[Value]:
    return d.call(d.x(domain=_DOMAINS[d.op]))


@recipe(" ".join(_BINARY))
def binary(d: Draw) -> list[Value]:
    first, second = _PAIRS[d.op]
    if kind_of(d.dtype) == "uint" and d.op in ("Sub", "Div", "Mod"):
        first = Domain(10, 250)
    x = d.x(domain=first)
    y = d.beside(x.shape, second)
    if first == ANY and y.origin != "node" and y.shape == x.shape and y is d.graph.values[-1] and not x.noise:
        y.data = np.where(d.dice.uniform(x.shape) < 0.3, x.data, y.data)  # so that some are equal
    swap = first == second and d.dice.chance(0.5)
    floats = {"fmod": 1} if kind_of(d.dtype) == "float" and d.graph.opset < 28 else {}
    return d.call(*((y, x) if swap else (x, y)), **floats)


@recipe("Max Mean Min Sum")
def variadic(d: Draw) -> list[Value]:
    domain = ANY if d.op in ("Max", "Min") else USUAL
    x, count = d.x(domain=domain), d.pick("operands", (1, 1, 2, 0))
    other = d.beside if d.graph.opset >= 8 else d.tensor
    return d.call(x, *(other(x.shape, domain) for _ in range(count)))


@recipe("Pow")
def power(d: Draw) -> list[Value]:
    exponent = d.type_of(1)
    if kind_of(d.dtype) == kind_of(exponent) == "float" and d.maybe("a real exponent"):
        x = d.x(domain=POSITIVE)
        return d.call(x, d.beside(x.shape, Domain(-2, 2), exponent))
    x = d.x()
    return d.call(x, d.given(d.indices(d.dice.one_of([(), x.shape[-1:]]), 4, signed=False), exponent))


@recipe("PRelu")
def prelu(d: Draw) -> list[Value]:
    x = d.x()
    return d.call(x, d.beside(x.shape, grow=False))


@recipe("Where")
def where(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    return d.call(d.beside(x.shape, dtype="bool", grow=False), x, d.beside(x.shape, ANY))


@recipe("Clip")
def clip(d: Draw) -> list[Value]:
    low, high = (1.0, 5.0) if kind_of(d.dtype) == "uint" else (-1.0, d.dice.one_of((1.0, 2.0, -2.0)))
    return d.call(d.x(domain=ANY), min=low if d.maybe("min") else None, max=high if d.maybe("max") else None)


@recipe("IsInf IsNaN")
def is_special(d: Draw) -> list[Value]:
    x = d.x_of(d.shape())
    special = np.array([np.nan, np.inf, -np.inf], np.float32)[d.indices(x.shape, 3, signed=False)]
    x.data = np.where(d.dice.uniform(x.shape) < 0.5, special, x.data.astype(np.float32)).astype(x.data.dtype)
    x.is_data = False
    return d.call(x)


@recipe("Cast CastLike")
def cast(d: Draw) -> list[Value]:
    target = d.type_of(-1, _CAST_TO)
    to_unsigned = kind_of(d.dtype) == "float" and kind_of(target) == "uint"
    x = d.x(domain=Domain(0, 100) if to_unsigned else Domain(-9, 9, whole_range="float" not in target))
    if d.op == "CastLike":
        return d.call(x, d.tensor(d.sizes(d.size(0, 1)), dtype=target), **_FOR_8_BITS)
    return d.call(x, to=helper.np_dtype_to_tensor_dtype(BY_NAME[target].numpy), **_FOR_8_BITS)


@recipe("BitCast")
def bit_cast(d: Draw) -> list[Value]:
    """To an integer, as other bits may be a NaN."""
    bits = BY_NAME[d.dtype].numpy.itemsize * 8
    target = BY_NAME.get(f"{d.pick('sign', ('int', 'uint'))}{bits}", BY_NAME["uint8"])
    return d.call(d.x_of(d.shape(), ANY), to=helper.np_dtype_to_tensor_dtype(target.numpy))


@recipe("Dropout")
def dropout(d: Draw) -> list[Value]:
    """Not in training, where it is random."""
    ratio = 0.25 if d.maybe("ratio") else None
    training = False if d.maybe("training_mode") else None
    return d.call(d.x(), ratio=ratio, training_mode=training, outputs=1 + d.maybe("mask"))
