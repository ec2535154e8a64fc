"""Elementary functions of real tensors. Integers are taken as float32."""

from __future__ import annotations

import math
from collections.abc import Callable

from harness.lowering.core.dtypes import float32
from harness.lowering.core.elementwise import apply, is_inf, maximum, result_type, where
from harness.lowering.core.tensor import Operand, Tensor


def _function(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: apply(op, x if x.dtype.is_float else x.to(float32))


def _rounding(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: apply(op, x) if x.dtype.is_float else x


floor, ceil, round_even = map(_rounding, ("floor", "ceil", "round"))
sqrt, exp, expm1, log, log1p, erf = map(_function, ("sqrt", "exp", "expm1", "log", "log1p", "erf"))
sin, cos, tan, asin, acos, atan = map(_function, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_function, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, ceil(x), floor(x))


def rsqrt(x: Tensor) -> Tensor:
    return 1 / sqrt(x)


def atan2(y: Operand, x: Operand) -> Tensor:
    return apply("atan2", y, x)


def power(base: Operand, exponent: Operand) -> Tensor:
    """In the operands' common type, which may be an integer type."""
    if not result_type(base, exponent).is_float:
        raise NotImplementedError
    return apply("pow", base, exponent)


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + exp(-x))


def softplus(x: Tensor) -> Tensor:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    return where(is_inf(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b))))


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
