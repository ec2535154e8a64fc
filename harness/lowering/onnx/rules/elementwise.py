"""Arithmetic, elementary functions, comparisons and bit operations."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from harness.lowering.core import elementwise, functions
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import clip, maximum, minimum, modulo, remainder, where
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import scalar_or
from harness.lowering.onnx.registry import LATEST, rule

_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Abs": operator.abs,
    "Acos": functions.acos,
    "Acosh": functions.acosh,
    "Asin": functions.asin,
    "Asinh": functions.asinh,
    "Atan": functions.atan,
    "Atanh": functions.atanh,
    "BitwiseNot": operator.invert,
    "Ceil": functions.ceil,
    "Cos": functions.cos,
    "Cosh": functions.cosh,
    "Erf": lambda x: functions.erf(x).to(x.dtype),
    "Exp": functions.exp,
    "Expm1": functions.expm1,
    "Floor": functions.floor,
    "IsNaN": elementwise.is_nan,
    "Log": functions.log,
    "Log1p": functions.log1p,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Reciprocal": lambda x: 1 / x,
    "Round": functions.round_even,
    "Sign": elementwise.sign,
    "Sin": functions.sin,
    "Sinh": functions.sinh,
    "Sqrt": functions.sqrt,
    "Tan": functions.tan,
    "Tanh": functions.tanh,
}

_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": operator.truediv,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Mul": operator.mul,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Xor": operator.xor,
}


def _unary(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return function(x)


def _binary(function: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != b.dtype:
        raise Malformed(f"its inputs are {a.dtype} and {b.dtype}, and must be of one type")
    return function(a, b)


def _variadic(function: Callable[[Tensor, Tensor], Tensor], first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(functools.partial(_binary, function), others, first)


for _op, _one in _UNARY.items():
    rule(_op)(functools.partial(_unary, _one))
for _op, _two in _BINARY.items():
    rule(_op)(functools.partial(_binary, _two))
for _op, _two in {"Sum": operator.add, "Max": maximum, "Min": minimum}.items():
    rule(_op)(functools.partial(_variadic, _two))


@rule("Mean")
def mean(*tensors: Tensor) -> Tensor:
    return _variadic(operator.add, *tensors) / len(tensors)


@rule("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if fmod:
        return remainder(a, b)
    rest = modulo(a, b)
    return where(rest == 0, where(b < 0, -abs(rest), abs(rest)), rest) if a.dtype.is_float else rest


@rule("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    """The result has the type of the base, whatever the type of the exponent."""
    if x.dtype.is_integer and y.dtype.is_float:
        return functions.power(x.to(float64), y.to(float64)).to(x.dtype)
    return functions.power(x, y).to(x.dtype)


@rule("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    if direction not in ("LEFT", "RIGHT"):
        raise Malformed(f"unknown direction {direction!r}")
    valid = (count >= 0) & (count < x.dtype.bits)
    count = where(valid, count, 0)
    if direction == "LEFT":
        return where(valid, x << count, 0)
    return where(valid, x >> count, x >> x.dtype.bits - 1 if x.dtype.kind == "int" else 0)


@rule("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == math.inf) & bool(detect_positive)) | ((x == -math.inf) & bool(detect_negative))


@rule("Where")
def where_(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return where(condition, x, y)


@rule("Clip", opsets=range(1, 11))
def clip_by_attributes(
    x: Tensor, *, min: float = -3.4028234663852886e38, max: float = 3.4028234663852886e38
) -> Tensor:
    return clip(x, min, max)


@rule("Clip", opsets=range(11, LATEST))
def clip_by_inputs(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    bounds = zip((low, high), x.dtype.extremes, strict=True)
    return clip(x, *(None if bound is None else scalar_or(bound, widest) for bound, widest in bounds))
