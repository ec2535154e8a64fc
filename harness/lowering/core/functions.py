"""Elementary functions of real tensors. Integers are taken as float32.

Each is the plain MLIR op unless the profile asks for the workaround that replaces it. The replacements
keep IEEE special values and signed zeros, and are good to a few last places.
See docs/internals/workarounds.md.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from harness.lowering.core.builder import workaround
from harness.lowering.core.dtypes import float32
from harness.lowering.core.elementwise import apply, is_inf, maximum, minimum, where
from harness.lowering.core.floats import copysign, fitted, on_floats, upper_half
from harness.lowering.core.folding import fold_all
from harness.lowering.core.powers import power as power
from harness.lowering.core.tensor import Tensor
from harness.lowering.core.trigonometry import arc_tangent, sin_cos

Function = Callable[..., Tensor]

_LARGE = 2.0**28  # from here on, 1 is lost beside the square of a number
_ONE_SIDED = 20  # from here on, exp(-x) is lost beside exp(x)


def _plain(op: str) -> Function:
    return on_floats(lambda x: apply(op, x))


def _replaces(op: str, name: str, *, f32: str | None = None) -> Callable[[Function], Function]:
    """Stands in for `op` under workaround `name`. `f32` names another for float32, or with "" none."""

    def decorate(replacement: Function) -> Function:
        def choose(*operands: Tensor) -> Tensor:
            chosen = f32 if f32 is not None and operands[0].dtype == float32 else name
            if not (chosen and workaround(chosen)):
                return apply(op, *operands)
            return replacement(*operands) if fold_all(operands) is None else apply(op, *operands).settled()

        return on_floats(choose)

    return decorate


sqrt, exp, log = map(_plain, ("sqrt", "exp", "log"))


def floor(x: Tensor) -> Tensor:
    return apply("floor", x) if x.dtype.is_float else x


def ceil(x: Tensor) -> Tensor:
    return _ceil(x) if x.dtype.is_float else x


@_replaces("ceil", "f64-math", f32="")
def _ceil(x: Tensor) -> Tensor:
    return -floor(-x)


def round_even(x: Tensor) -> Tensor:
    return _round(x) if x.dtype.is_float else x


@_replaces("round", "vmvx-math")
def _round(x: Tensor) -> Tensor:
    return copysign(apply("round", x), x)


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, ceil(x), floor(x)) if x.dtype.is_float else x


def rsqrt(x: Tensor) -> Tensor:
    return 1 / sqrt(x)


@_replaces("expm1", "f64-near-zero", f32="")
def expm1(x: Tensor) -> Tensor:
    """`exp(x) - 1`.

    The rounding of `exp(x)` cancels between `grown - 1` and `log(grown)`; likewise in `log1p`.
    """
    grown = exp(x)
    return where(grown == 1, x, where(abs(x) < 1, (grown - 1) * (x / log(grown)), grown - 1))


@_replaces("log1p", "f64-near-zero", f32="")
def log1p(x: Tensor) -> Tensor:
    total = 1 + x
    return where((total == 1) | (total == math.inf), x, log(total) * (x / (total - 1)))


@_replaces("sin", "trigonometry")
def sin(x: Tensor) -> Tensor:
    return sin_cos(x)[0]


@_replaces("cos", "trigonometry")
def cos(x: Tensor) -> Tensor:
    return sin_cos(x)[1]


@_replaces("tan", "trigonometry")
def tan(x: Tensor) -> Tensor:
    sine, cosine = sin_cos(x)
    return sine / cosine


@_replaces("atan2", "arc-tangent")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    return arc_tangent(y, x)


@_replaces("atan", "arc-tangent")
def atan(x: Tensor) -> Tensor:
    return atan2(x, 1)


@_replaces("asin", "f64-math", f32="vmvx-math")
def asin(x: Tensor) -> Tensor:
    return arc_tangent(x, sqrt((1 - x) * (1 + x)))


@_replaces("acos", "f64-math", f32="vmvx-math")
def acos(x: Tensor) -> Tensor:
    return arc_tangent(sqrt((1 - x) * (1 + x)), x)


def _half_exp(x: Tensor) -> Tensor:
    """`exp(x) / 2`, which is finite for a little longer than `exp(x)`."""
    root = exp(x / 2)
    return root / 2 * root


@_replaces("sinh", "hyperbolics")
def sinh(x: Tensor) -> Tensor:
    gain = expm1(abs(x))
    return copysign(where(abs(x) < _ONE_SIDED, (gain + gain / (gain + 1)) / 2, _half_exp(abs(x))), x)


@_replaces("cosh", "hyperbolics")
def cosh(x: Tensor) -> Tensor:
    grown = exp(abs(x))
    return where(abs(x) < _ONE_SIDED, (grown + 1 / grown) / 2, _half_exp(abs(x)))


@_replaces("tanh", "f64-math", f32="")
def tanh(x: Tensor) -> Tensor:
    loss = expm1(-2 * abs(x))
    return copysign(loss / (loss + 2), x)


@_replaces("asinh", "hyperbolics")
def asinh(x: Tensor) -> Tensor:
    size = abs(x)
    moderate = log1p(size + x * x / (1 + sqrt(1 + x * x)))
    return copysign(where(size < _LARGE, moderate, log(size) + math.log(2)), x)


@_replaces("acosh", "hyperbolics")
def acosh(x: Tensor) -> Tensor:
    above = x - 1
    moderate = log1p(above + sqrt(above * (above + 2)))
    return where(x < 1, math.nan, where(x < _LARGE, moderate, log(x) + math.log(2)))


@_replaces("atanh", "hyperbolics")
def atanh(x: Tensor) -> Tensor:
    return copysign(log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


def _scaled_tail(x: Tensor) -> Tensor:
    """`exp(x * x) * erfc(x)` from 0 on."""
    return fitted("erfcx", where(x < _LARGE**2, (x - 3) / (x + 3), 1)) / 2 / (x + 0.5)


def _exp_of_square(x: Tensor, sign: int) -> Tensor:
    """`exp(sign * x * x)`, without the rounding of the square, which the exponential would magnify."""
    size = minimum(abs(x), 30)
    high = upper_half(size)
    return exp(sign * high * high) * exp(sign * (size - high) * (size + high))


@on_floats
def erfc(x: Tensor) -> Tensor:
    tail = _scaled_tail(abs(x)) * _exp_of_square(x, -1)
    return where(abs(x) < 0.5, 1 - erf(x), where(x < 0, 2 - tail, tail))


@on_floats
def erfcx(x: Tensor) -> Tensor:
    """`exp(x * x) * erfc(x)`."""
    tail = _scaled_tail(abs(x))
    return where(x < 0, 2 * _exp_of_square(x, 1) - tail, tail)


@_replaces("erf", "f64-math", f32="")
def erf(x: Tensor) -> Tensor:
    outer = 1 - _scaled_tail(abs(x)) * exp(-x * x)
    return where(abs(x) < 1, x * fitted("erf", x * x), copysign(outer, x))


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + exp(-x))


def softplus(x: Tensor) -> Tensor:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    return where(is_inf(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b))))


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
