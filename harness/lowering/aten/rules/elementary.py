"""Elementary functions of real and complex tensors, and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core import complex_functions, functions
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import DType
from harness.lowering.core.elementwise import is_nan, where
from harness.lowering.core.powers import power
from harness.lowering.core.tensor import Operand, Tensor


def _real_or_complex(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: getattr(complex_functions if x.dtype.is_complex else functions, name)(x)


for _name in (
    *("sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sigmoid"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    rule(getattr(aten, _name), promote=True)(_real_or_complex(_name))

rule(aten.floor)(functions.floor)
rule(aten.ceil)(functions.ceil)
rule(aten.trunc)(functions.trunc)
rule(aten.erf, promote=True)(functions.erf)
rule(aten.atan2, promote=True)(functions.atan2)
rule(aten.polar)(complex_functions.polar)


def _logarithm(base: float) -> Callable[[Tensor], Tensor]:
    def apply(x: Tensor) -> Tensor:
        if x.dtype.is_complex:
            return complex_functions.scaled(complex_functions.log(x), 1 / math.log(base))
        # A power of the base gives a whole number, which floor(log2(x)) and the like depend on.
        result = functions.log(x.widened()) / math.log(base)
        whole = functions.round_even(result)
        return where(power(as_tensor(base, whole.dtype), whole) == x, whole, result)

    return apply


rule(aten.log2, promote=True)(_logarithm(2))
rule(aten.log10, promote=True)(_logarithm(10))


@rule(aten.pow, promote=True)
def pow_(base: Operand, exponent: Operand, *, result: DType) -> Tensor:
    if not result.is_complex:
        return power(as_tensor(base, result.compute), as_tensor(exponent, result.compute))
    return complex_functions.power(as_tensor(base, result), as_tensor(exponent, result))


rule(aten.exp2, promote=True)(lambda x, *, result: pow_(2, x, result=result))


@rule(aten.round)
def round_(x: Tensor, *, decimals: int = 0) -> Tensor:
    if decimals == 0 or not x.dtype.is_float:
        return functions.round_even(x)
    scale = 10.0 ** abs(decimals)
    return (
        functions.round_even(x * scale) / scale if decimals > 0 else functions.round_even(x / scale) * scale
    )


@rule(aten.angle)
def angle(x: Tensor, *, result: DType) -> Tensor:
    if x.dtype.is_complex:
        return complex_functions.angle(x)
    x = x.to(result)
    return where(is_nan(x), x, (x < 0).to(result) * math.pi)
