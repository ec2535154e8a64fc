"""Arithmetic, comparisons, and logical and bitwise ops."""

from __future__ import annotations

import operator
from collections.abc import Callable

from harness.lowering.aten.conventions import in_common_dtype
from harness.lowering.aten.registry import aten, rule
from harness.lowering.core import elementwise as ew
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import DType, bool_
from harness.lowering.core.elementwise import imag, is_inf, is_nan, make_complex, real, where
from harness.lowering.core.floats import sign_bit
from harness.lowering.core.functions import trunc
from harness.lowering.core.layout import broadcast
from harness.lowering.core.tensor import Operand, Tensor


def scaled(x: Operand, factor: Operand, dtype: DType) -> Operand:
    if not isinstance(factor, Tensor) and factor == 1:
        return x
    return as_tensor(x, dtype.compute) * as_tensor(factor, dtype.compute)


def _tensor(x: Operand, dtype: DType) -> Tensor:
    """The first operand of an op, which is a number where the second is, too, or in a reflected op."""
    return x if isinstance(x, Tensor) else as_tensor(x, dtype.compute)


@rule(aten.add, promote=True)
def add(x: Operand, y: Operand, alpha: Operand = 1, *, result: DType) -> Tensor:
    return _tensor(x, result) + scaled(y, alpha, result)


@rule(aten.sub, promote=True)
def sub(x: Operand, y: Operand, alpha: Operand = 1, *, result: DType) -> Tensor:
    return _tensor(x, result) - scaled(y, alpha, result)


@rule(aten.rsub, promote=True)
def rsub(x: Operand, y: Operand, alpha: Operand = 1, *, result: DType) -> Tensor:
    return sub(y, x, alpha, result=result)


@rule(aten.div, promote=True)
def div(x: Operand, y: Operand, *, rounding_mode: str | None = None, result: DType) -> Tensor:
    x = _tensor(x, result)
    return x // y if rounding_mode == "floor" else trunc(x / y) if rounding_mode == "trunc" else x / y


def _binary(function: Callable[[Tensor, Operand], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y, *, result: function(_tensor(x, result), y)


def _shift_left(x: Tensor, count: Operand) -> Tensor:
    count = as_tensor(count, x.dtype)
    return where((count < 0) | (count >= x.dtype.bits), 0, x << (count & x.dtype.bits - 1))


def _shift_right(x: Tensor, count: Operand) -> Tensor:
    count, last = as_tensor(count, x.dtype), x.dtype.bits - 1
    return where((count < 0) | (count > last), x >> last >> 1, x >> (count & last))


def _sign_bit(x: Tensor) -> Tensor:
    return sign_bit(x.widened()) if x.dtype.is_float else x < 0


def _copy_sign(x: Tensor, y: Operand) -> Tensor:
    return where(_sign_bit(as_tensor(y, x.dtype)), -abs(x), abs(x))


def _greatest_divisor(x: Tensor, y: Tensor) -> Tensor:
    x, y = broadcast(abs(x), abs(y))
    return iterate(x.shape, [x, y], lambda _, b: b != 0, lambda a, b: [b, ew.remainder(a, b)])[0]


def _ignoring_nan(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: where(is_nan(x), y, where(is_nan(y), x, function(x, y)))


_BINARY: dict[str, Callable[..., Tensor]] = {
    "mul": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "fmod": ew.remainder,
    "maximum clamp_min": ew.maximum,
    "minimum clamp_max": ew.minimum,
    "fmax": _ignoring_nan(ew.maximum),
    "fmin": _ignoring_nan(ew.minimum),
    "gcd": _greatest_divisor,
    "hypot": ew.hypot,
    "copysign": _copy_sign,
    "bitwise_and __and__": operator.and_,
    "bitwise_or __or__": operator.or_,
    "bitwise_xor __xor__": operator.xor,
    "bitwise_left_shift __lshift__": _shift_left,
    "bitwise_right_shift __rshift__": _shift_right,
}
for _names, _function in _BINARY.items():
    rule(*(getattr(aten, name) for name in _names.split()), promote=True)(_binary(_function))


def _comparison(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: function(*in_common_dtype(x, y))


def _logical(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: function(as_tensor(x, bool_), as_tensor(y, bool_))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(getattr(aten, _name))(_comparison(getattr(operator, _name)))
rule(aten.logical_and)(_logical(operator.and_))
rule(aten.logical_or)(_logical(operator.or_))
rule(aten.logical_xor)(_logical(operator.xor))
rule(aten.logical_not)(lambda x: ~x.to(bool_))
rule(aten.bitwise_not)(lambda x: ~x)
rule(aten.neg)(lambda x: -x)
rule(aten.abs)(ew.absolute)
rule(aten.reciprocal, promote=True)(lambda x: 1 / x)
rule(aten.signbit)(_sign_bit)
rule(aten.isnan)(is_nan)
rule(aten.complex)(make_complex)


@rule(aten.isinf)
def isinf(x: Tensor) -> Tensor:
    return (
        is_inf(real(x)) | is_inf(imag(x)) if x.dtype.is_complex else is_inf(x) if x.dtype.is_float else x != x
    )


@rule(aten.sign, aten.sgn)
def sign(x: Tensor) -> Tensor:
    """NaN gives 0."""
    if x.dtype.is_complex:
        size = abs(x)
        return where(size == 0, 0, make_complex(real(x) / size, imag(x) / size))
    return x if x.dtype == bool_ else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@rule(aten.where.self)
def where_(condition: Tensor, x: Operand, y: Operand, *, result: DType) -> Tensor:
    return where(condition, as_tensor(x, result), as_tensor(y, result))


@rule(aten.masked_fill)
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask, as_tensor(value, x.dtype), x)


@rule(aten.clamp, aten.hardtanh, promote=True)
def clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    return ew.clip(x, low, high)


@rule(aten.addcmul, promote=True)
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Operand, result: DType) -> Tensor:
    return x + b * scaled(a, value, result)


@rule(aten.addcdiv, promote=True)
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Operand, result: DType) -> Tensor:
    return x + scaled(a, value, result) / b


@rule(aten.lerp, promote=True)
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """From the nearer end, so that both ends are exact."""
    weight = as_tensor(weight, start.dtype.compute)
    return where(abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight))
