"""Powers, of integers and of floats."""

from __future__ import annotations

import math
from decimal import Context
from fractions import Fraction

from harness.lowering.core.builder import workaround
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dtypes import bool_, int32
from harness.lowering.core.elementwise import apply, clip, is_nan, promoted, rounded, where
from harness.lowering.core.floats import (
    Pair,
    exponent_bias,
    fitted,
    frexp,
    is_finite,
    is_whole,
    ldexp,
    sign_bit,
    upper_half,
)
from harness.lowering.core.folding import fold_all
from harness.lowering.core.layout import broadcast
from harness.lowering.core.tensor import Operand, Tensor

_LN2 = Fraction(Context(prec=50).ln(2))
_MULTIPLIED = 4  # a higher power of a float would lose more than two last places by multiplying


def power(base: Operand, exponent: Operand) -> Tensor:
    """`base ** exponent` in the operands' common type, which may be an integer. The special cases are C's."""
    (x, y), dtype = promoted(base, exponent)
    known = y.constant()
    fixed = known.item() if known is not None and known.size == 1 else None
    x, y = broadcast(x, y)
    if dtype == bool_:
        return x | ~y
    if not dtype.is_float:
        result = _integer_power(x, y) if fixed is None or fixed < 0 else _multiplied(x, fixed)
    elif fold_all([x, y]) is not None:
        result = apply("pow", x, y)
    elif fixed is not None and fixed in range(-_MULTIPLIED, _MULTIPLIED + 1):
        result = _multiplied(x, int(fixed)) if fixed >= 0 else 1 / _multiplied(x, -int(fixed))
    elif fixed in (0.5, -0.5):
        root = where(x == -math.inf, math.inf, abs(apply("sqrt", x)))
        result = root if fixed > 0 else 1 / root
    else:
        result = _float_power(x, y) if workaround("power") else apply("pow", x, y)
    return rounded(result, dtype)


def _multiplied(x: Tensor, count: int) -> Tensor:
    if count < 2:
        return x if count else full(x.shape, 1, x.dtype)
    half = _multiplied(x, count // 2)
    return half * half * x if count % 2 else half * half


def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    """A power of integers. It wraps, and a negative exponent gives the true value rounded towards zero."""

    def square(result: Tensor, factor: Tensor, rest: Tensor) -> list[Tensor]:
        return [where((rest & 1) != 0, result * factor, result), factor * factor, rest >> 1]

    state = [as_tensor(1, x.dtype), x, where(y < 0, y & 1, y)]
    if fold_all(state) is not None:  # so that a size computed as a power stays static
        while (rest := state[2].constant()) is not None and rest.any():
            state = [item.settled() for item in square(*state)]
    else:
        state = iterate(x.shape, state, lambda _result, _factor, rest: rest != 0, square)
    return where((y < 0) & (abs(x) != 1), 0, state[0])


def _logarithm(x: Tensor) -> Pair:
    """The natural logarithm of a positive, finite `x`, as a pair of floats.

    `x` is scaled to an m near 1, for which ln(m) is 2 atanh((m - 1) / (m + 1)).
    """
    fraction, exponent = frexp(x)
    low = fraction < math.sqrt(0.5)
    m, exponent = where(low, 2 * fraction, fraction), where(low, exponent - 1, exponent)
    above, below = m - 1, Pair.sum(m, as_tensor(1, x.dtype))
    first, divisor = upper_half(above / below.high), upper_half(below.high)
    left = above - first * divisor - first * (below.high - divisor + below.low)
    s = Pair.sum(first, left / below.high)
    square = s * s
    series = Pair.constant(Fraction(1, 3), x.dtype) + square.high * fitted("atanh", square.high)
    half = s + s * square * series
    return Pair.constant(_LN2, x.dtype) * exponent.to(x.dtype) + Pair(2 * half.high, 2 * half.low)


def _exponential(x: Pair) -> Tensor:
    """`exp(x)`, to a fraction of the last place before rounding, so that exact results come out exact."""
    dtype = x.high.dtype
    doublings = apply("floor", x.high * (1 / math.log(2)) + 0.5)
    rest = x + Pair.constant(-_LN2, dtype) * doublings
    start = Pair.sum(as_tensor(1, dtype), rest.high)
    small = rest.high * rest.high * fitted("exp", rest.high) + rest.low * start.high + start.low
    return ldexp(start.high + small, doublings.to(int32))


def _float_power(x: Tensor, y: Tensor) -> Tensor:
    size = abs(x)
    regular = is_finite(x) & (x != 0)
    logarithm = _logarithm(where(regular, size, 2))
    finite = clip(y, -(2.0**100), 2.0**100)
    inside = regular & (abs(finite * logarithm.high) < exponent_bias(x))
    beyond = where((size > 1) == (y > 0), as_tensor(math.inf, x.dtype), 0)
    result = where(inside, _exponential(logarithm * where(inside, finite, 0)), beyond)
    whole = is_whole(y)
    odd = whole & ~is_whole(y / 2)
    result = where(odd & sign_bit(x), -result, result)
    undefined = is_nan(x) | is_nan(y) | (regular & (x < 0) & ~whole)
    return where((y == 0) | (x == 1), 1, where(undefined, math.nan, result))
