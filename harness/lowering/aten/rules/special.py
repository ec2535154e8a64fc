"""Special functions, orthogonal polynomials, and the ops that take a float apart."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core import bessel, floats, functions, gamma
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import DType, float32
from harness.lowering.core.elementwise import is_inf, is_nan, where
from harness.lowering.core.floats import float_operands
from harness.lowering.core.tensor import Operand, Tensor

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "erfc": functions.erfc,
    "special_erfcx": functions.erfcx,
    "erfinv": gamma.erfinv,
    "special_ndtri": gamma.ndtri,
    "special_log_ndtr": gamma.log_ndtr,
    "lgamma": gamma.lgamma,
    "digamma": gamma.digamma,
    "polygamma": gamma.polygamma,
    "special_zeta": gamma.zeta,
    "igamma": gamma.igamma,
    "igammac": gamma.igammac,
    "special_airy_ai": bessel.airy_ai,
    "nextafter": floats.next_after,
    "i0": functools.partial(bessel.bessel_i, order=0),
    "special_i1": functools.partial(bessel.bessel_i, order=1),
}
_OF_EACH_ORDER: dict[str, Callable[..., Tensor]] = {
    "special_bessel_j{}": bessel.bessel_j,
    "special_bessel_y{}": bessel.bessel_y,
    "special_modified_bessel_i{}": bessel.bessel_i,
    "special_i{}e": functools.partial(bessel.bessel_i, scaled=True),
    "special_modified_bessel_k{}": bessel.bessel_k,
    "special_scaled_modified_bessel_k{}": functools.partial(bessel.bessel_k, scaled=True),
}
for _name, _function in _OF_EACH_ORDER.items():
    _FUNCTIONS |= {_name.format(order): functools.partial(_function, order=order) for order in (0, 1)}
for _name, _function in _FUNCTIONS.items():
    rule(getattr(aten, _name), promote=True)(_function)

rule(aten.frexp)(floats.frexp)


@rule(aten.special_spherical_bessel_j0, promote=True)
def spherical_bessel_j0(x: Tensor) -> Tensor:
    return where(x == 0, 1, where(is_inf(x), 0, functions.sin(x) / x))


Step = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def _recurrence(x: Tensor, degree: Tensor, first: Tensor, step: Step) -> Tensor:
    """From 1 and `first`, by `step(x, k, p[k], p[k - 1])`. A negative degree gives 0, and NaN ends it."""
    degree = functions.trunc(degree)
    *_, value = iterate(
        x.shape,
        [1, as_tensor(1, x.dtype), first],
        lambda k, _before, value: (k.to(x.dtype) < degree) & ~is_inf(degree) & ~is_nan(value),
        lambda k, before, value: [k + 1, value, step(x, k.to(x.dtype), value, before)],
    )
    return where((degree >= 0) & ~is_inf(degree), where(degree == 0, 1, value), 0)


def _polynomial(name: str, first: Callable[[Tensor], Tensor], step: Step, *, shifted: bool = False) -> None:
    @rule(getattr(aten, f"special_{name}"), promote=True)
    def evaluate(x: Operand, degree: Operand, *, result: DType) -> Tensor:
        (x, degree), _ = float_operands(as_tensor(x, result), degree)
        x = 2 * x - 1 if shifted else x
        value = _recurrence(x, degree, first(x), step)
        if name.startswith("hermite"):  # PyTorch gives up where the coefficients overflow
            value = where(degree >= (129 if x.dtype == float32 else 513), math.nan, value)
        return value


def _chebyshev_step(x: Tensor, _k: Tensor, value: Tensor, before: Tensor) -> Tensor:
    return 2 * x * value - before


_CHEBYSHEV: dict[str, Callable[[Tensor], Tensor]] = {
    "t": lambda x: x,
    "u": lambda x: 2 * x,
    "v": lambda x: 2 * x - 1,
    "w": lambda x: 2 * x + 1,
}
for _kind, _first in _CHEBYSHEV.items():
    _polynomial(f"chebyshev_polynomial_{_kind}", _first, _chebyshev_step)
    _polynomial(f"shifted_chebyshev_polynomial_{_kind}", _first, _chebyshev_step, shifted=True)
_polynomial("hermite_polynomial_h", lambda x: 2 * x, lambda x, k, p, q: 2 * x * p - 2 * k * q)
_polynomial("hermite_polynomial_he", lambda x: x, lambda x, k, p, q: x * p - k * q)
_polynomial("legendre_polynomial_p", lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
_polynomial(
    "laguerre_polynomial_l", lambda x: 1 - x, lambda x, k, p, q: ((2 * k + (1 - x)) * p - k * q) / (k + 1)
)
