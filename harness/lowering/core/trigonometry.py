"""Sines, cosines and arc tangents from arithmetic alone, for float32 and float64 tensors."""

from __future__ import annotations

import functools
import math

import numpy as np

from harness.lowering.core.creation import as_tensor, constant
from harness.lowering.core.dtypes import int32, int64
from harness.lowering.core.elementwise import is_inf, is_nan, maximum, where
from harness.lowering.core.floats import (
    bits_of,
    copysign,
    exponent_bias,
    fitted,
    is_finite,
    mantissa_bits,
    sign_bit,
)
from harness.lowering.core.indexing import take
from harness.lowering.core.tensor import Tensor

_DIGITS = 1400  # binary places of 2/pi; the largest float64 needs about 1,200
# Bits in a limb, and limbs of 2/pi. They cover the mantissa twice, and the closest that a float comes to a
# multiple of pi/2: 30 bits for float32 and 61 for float64.
_LIMBS = {32: (24, 4), 64: (27, 7)}


@functools.cache
def _two_over_pi() -> int:
    """2/pi times 2**_DIGITS, by Machin's formula."""
    unit = 1 << _DIGITS + 32

    def arc_cotangent(n: int) -> int:
        return sum((-1) ** k * (unit // n ** (2 * k + 1) // (2 * k + 1)) for k in range(_DIGITS // 4))

    return (unit << _DIGITS + 1) // (16 * arc_cotangent(5) - 4 * arc_cotangent(239))


def _limbs_of_two_over_pi(x: Tensor) -> list[Tensor]:
    """The digits of 2/pi that, times the mantissa of `x`, do not just add whole turns. Lowest limb first."""
    (size, count), width, bias = _LIMBS[x.dtype.bits], mantissa_bits(x), exponent_bias(x)
    start = maximum((bits_of(abs(x)) >> width).to(int32) - (bias - 1), 0)
    places = range(0, bias + 3 + size * count, size)
    words = [(_two_over_pi() >> _DIGITS + width + 3 - place - 2 * size) % 4**size for place in places]
    table, word = constant(np.array(words, np.int64)), start / size
    shift = (size - (start - word * size)).to(int64)
    return [take(table, word + k) >> shift & 2**size - 1 for k in reversed(range(count))]


def _quarter_turns(x: Tensor) -> tuple[Tensor, Tensor]:
    """`abs(x)` as a number of quarter turns, of which two bits count, and the angle that is left.

    This is Payne and Hanek's reduction: a long multiplication by 2/pi, exact for every finite `x`.
    """
    size, width = _LIMBS[x.dtype.bits][0], mantissa_bits(x)
    mask = 2**size - 1
    mantissa = (bits_of(x) & 2**width - 1 | 2**width).to(int64)
    factors = [mantissa >> place & mask for place in range(0, width + 1, size)]
    limbs = _limbs_of_two_over_pi(x)
    column, digits = as_tensor(0), []
    for k in range(len(limbs)):
        column = sum((factor * limbs[k - i] for i, factor in enumerate(factors[: k + 1])), column >> size)
        digits.append((column & mask).to(int32))
    top = digits.pop()
    turns = top + 2 ** (size - 3) >> size - 2
    rest = (top - (turns << size - 2)).to(x.dtype)
    for k, digit in enumerate(reversed(digits), 1):  # from the top, so that what cancels does so exactly
        rest += digit.to(x.dtype) * 2.0 ** (-size * k)
    small = abs(x) <= math.pi / 4
    angle = where(small, abs(x), rest * (math.pi / 2 ** (size - 1)))
    return where(small, 0, turns), where(is_finite(x), angle, math.nan)


def sin_cos_of_turns(turns: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """The sine and cosine of `turns * pi / 2 + angle`, for an angle within pi/4 of zero."""
    square = angle * angle
    sine, cosine = angle + angle * square * fitted("sin", square), 1 + square * fitted("cos", square)
    odd = (turns & 1) != 0
    sine, cosine = where(odd, cosine, sine), where(odd, -sine, cosine)
    opposite = (turns & 2) != 0
    return where(opposite, -sine, sine), where(opposite, -cosine, cosine)


def sin_cos(x: Tensor) -> tuple[Tensor, Tensor]:
    sine, cosine = sin_cos_of_turns(*_quarter_turns(x))
    return where(sign_bit(x), -sine, sine), cosine


def arc_tangent(y: Tensor, x: Tensor) -> Tensor:
    """C's `atan2`."""
    steep = abs(y) > abs(x)
    small, large = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    slope = where(is_inf(small), 1, where(large == 0, 0, small / large))
    square = slope * slope
    angle = slope + slope * square * fitted("atan", square)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(sign_bit(x), math.pi - angle, angle)
    return where(is_nan(x) | is_nan(y), math.nan, copysign(angle, y))
