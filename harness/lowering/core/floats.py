"""The anatomy of a float: its sign, exponent and bits, and arithmetic that keeps more than it can hold."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from harness.lowering.core.casts import bitcast
from harness.lowering.core.coefficients import POLYNOMIALS
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import DType, float32, float64, integer
from harness.lowering.core.elementwise import apply, clip, is_nan, promoted, result_type, rounded, where
from harness.lowering.core.layout import broadcast
from harness.lowering.core.tensor import Operand, Tensor


def float_operands(*operands: Operand) -> tuple[list[Tensor], DType]:
    """The operands in one shape as float32 or float64, and the type of the result. Integers give float32."""
    dtype = result_type(*operands)
    dtype = dtype if dtype.is_float or dtype.is_complex else float32
    return broadcast(*(as_tensor(x, dtype.compute) for x in operands)), dtype


def on_floats(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Extends a function of float32 or float64 tensors of one shape to any real operands."""

    @functools.wraps(function)
    def extended(*operands: Operand) -> Tensor:
        wide, dtype = float_operands(*operands)
        return rounded(function(*wide), dtype)

    return extended


def in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Extends a function of float64 tensors of one shape to any real operands."""

    @functools.wraps(function)
    def extended(*operands: Operand, **options: Any) -> Tensor:
        wide, dtype = float_operands(*operands)
        return rounded(function(*(x.to(float64) for x in wide), **options).to(dtype.compute), dtype)

    return extended


def mantissa_bits(x: Tensor) -> int:
    return int(np.finfo(x.dtype.numpy).nmant)


def exponent_bias(x: Tensor) -> int:
    return int(np.finfo(x.dtype.numpy).maxexp) - 1


def bits_of(x: Tensor) -> Tensor:
    """The bits of a float, as a signed integer of the same width."""
    return bitcast(x, integer(x.dtype.bits, signed=True))


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


def is_whole(x: Tensor) -> Tensor:
    """Whether `x` is a whole number or an infinity."""
    return apply("floor", x) == x


def sign_bit(x: Tensor) -> Tensor:
    """Whether the sign bit is set. Unlike `x < 0`, that is true of -0."""
    return bits_of(x.widened()) < 0 if x.dtype.is_float else x < 0


@on_floats
def copysign(magnitude: Tensor, sign: Tensor) -> Tensor:
    top = -(1 << sign.dtype.bits - 1)
    return bitcast(bits_of(magnitude) & ~top | bits_of(sign) & top, sign.dtype)


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x` as a fraction in [0.5, 1) and a power of two; zeros, infinities and NaN as themselves and 0."""
    wide, width = x.widened(), mantissa_bits(x.widened())
    bias = exponent_bias(wide)
    subnormal = abs(wide) < 2.0 ** (1 - bias)
    bits = bits_of(where(subnormal, wide * 2.0**width, wide))
    field = (2 * bias + 1) << width
    exponent = ((bits & field) >> width) - (bias - 1)
    fraction = bitcast(bits & ~field | (bias - 1) << width, wide.dtype)
    regular = is_finite(wide) & (wide != 0)
    exponent = where(subnormal, exponent - width, exponent)
    return rounded(where(regular, fraction, wide), x.dtype), where(regular, exponent, 0)


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2**exponent` for an integer exponent, in three steps so that no factor overflows."""
    wide = x.widened()
    bias, word = exponent_bias(wide), integer(wide.dtype.bits, signed=True)
    exponent = exponent if exponent.dtype.bits >= 32 else exponent.to(word)
    rest = clip(exponent, 3 - 3 * bias, 3 * bias).to(word)
    for _ in range(3):
        step = clip(rest, 1 - bias, bias)
        wide, rest = wide * bitcast(step + bias << mantissa_bits(wide), wide.dtype), rest - step
    return rounded(wide, x.dtype)


def next_after(x: Operand, towards: Operand) -> Tensor:
    """The neighbour of `x` in its own type, from the bits alone, since arithmetic may flush subnormals."""
    dtype = result_type(x, towards)
    a, b = promoted(x, towards)[0]
    top = -(1 << dtype.bits - 1)
    bits, target = bits_of(a.to(dtype)), bits_of(b.to(dtype))
    here, there = (where(word < 0, top - word, word) for word in (bits, target))  # in the floats' order
    moved = where(here == 0, target & top | 1, where((here < there) == (bits >= 0), bits + 1, bits - 1))
    return where(is_nan(a) | is_nan(b), math.nan, bitcast(where(here == there, target, moved), dtype))


def polynomial(x: Tensor, coefficients: Sequence[Operand]) -> Tensor:
    """Evaluates a polynomial. Its coefficients run from the highest power down."""
    first, *rest = coefficients
    return functools.reduce(lambda total, c: total * x + c, rest, as_tensor(first, x.dtype))


def fitted(name: str, x: Tensor) -> Tensor:
    """The polynomial that scripts/fit_polynomials.py derives under this name, as exact as the type of `x`."""
    return polynomial(x, POLYNOMIALS[name, x.dtype.bits])


def upper_half(x: Tensor) -> Tensor:
    """`x` cut to half its digits, so that the product of two such numbers is exact."""
    return bitcast(bits_of(x) & -(1 << (mantissa_bits(x) + 2) // 2), x.dtype)


@dataclass(frozen=True)
class Pair:
    """A finite number as the sum of two floats, with half as many digits again as one has.

    No step depends on how a product is rounded, so a compiler may fuse multiplies and adds.
    """

    high: Tensor
    low: Tensor

    @staticmethod
    def constant(value: Fraction, dtype: DType) -> Pair:
        high = float(dtype.numpy.type(float(value)))
        return Pair(as_tensor(high, dtype), as_tensor(float(value - Fraction(high)), dtype))

    @staticmethod
    def sum(a: Tensor, b: Tensor) -> Pair:
        total = a + b
        from_b = total - a
        return Pair(total, (a - (total - from_b)) + (b - from_b))

    @staticmethod
    def _ordered_sum(large: Tensor, small: Tensor) -> Pair:
        total = large + small
        return Pair(total, small - (total - large))

    def __add__(self, other: Pair | Tensor) -> Pair:
        top = Pair.sum(self.high, other.high if isinstance(other, Pair) else other)
        rest = self.low + other.low if isinstance(other, Pair) else self.low
        return Pair._ordered_sum(top.high, top.low + rest)

    def __mul__(self, other: Pair | Tensor) -> Pair:
        factor = other.high if isinstance(other, Pair) else other
        a, b = upper_half(self.high), upper_half(factor)
        rest = factor - b + other.low if isinstance(other, Pair) else factor - b
        return Pair._ordered_sum(a * b, a * rest + (self.high - a + self.low) * factor)
