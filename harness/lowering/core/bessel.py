"""Bessel functions of orders 0 and 1, and Airy's function. They are computed in float64 whatever the type.

Each is a polynomial near zero, and from there on its asymptotic form times a polynomial in 1/x.
"""

from __future__ import annotations

import math

from harness.lowering.core.elementwise import where
from harness.lowering.core.floats import fitted, in_float64
from harness.lowering.core.functions import exp, log, sqrt
from harness.lowering.core.tensor import Tensor
from harness.lowering.core.trigonometry import sin_cos


def _near(name: str, order: int, x: Tensor) -> Tensor:
    """The functions of the first kind, which are even or odd as their order is."""
    return fitted(f"{name}{order}", x * x) * (x if order else 1)


def _oscillation(name: str, x: Tensor, phase: float) -> tuple[Tensor, Tensor]:
    """The real and imaginary part of `(P + iQ) exp(i (x - phase)) sqrt(2 / (pi x))`, from 5 on."""
    t, (sine, cosine) = 50 / (x * x) - 1, sin_cos(x)
    p, q, size = fitted(f"{name} p", t), fitted(f"{name} q", t) / x, math.sqrt(2 / math.pi) / sqrt(x)
    p, q = p * math.cos(phase) + q * math.sin(phase), q * math.cos(phase) - p * math.sin(phase)
    return (p * cosine - q * sine) * size, (p * sine + q * cosine) * size


@in_float64
def bessel_j(x: Tensor, *, order: int) -> Tensor:
    far = _oscillation(f"hankel{order}", abs(x), (2 * order + 1) * math.pi / 4)[0]
    return where(abs(x) < 5, _near("j", order, x), where(x < 0, -far, far) if order else far)


@in_float64
def bessel_y(x: Tensor, *, order: int) -> Tensor:
    near = fitted(f"y{order}", x * x) / (x if order else 1) + 2 / math.pi * log(x) * _near("j", order, x)
    far = _oscillation(f"hankel{order}", x, (2 * order + 1) * math.pi / 4)[1]
    return where(x == 0, -math.inf, where(x < 5, near, far))


@in_float64
def bessel_i(x: Tensor, *, order: int, scaled: bool = False) -> Tensor:
    """The modified Bessel function of the first kind. With `scaled`, times `exp(-abs(x))`."""
    near, far = _near("i", order, x), fitted(f"i{order} far", 16 / abs(x) - 1) / sqrt(abs(x))
    near, far = (near * exp(-abs(x)), far) if scaled else (near, far * exp(abs(x)))
    return where(abs(x) < 8, near, where(x < 0, -far, far) if order else far)


@in_float64
def bessel_k(x: Tensor, *, order: int, scaled: bool = False) -> Tensor:
    """The modified Bessel function of the second kind. With `scaled`, times `exp(x)`."""
    plain, logarithmic = fitted(f"k{order}", x * x), log(x / 2) * _near("i", order, x)
    near = plain / x + logarithmic if order else plain - logarithmic
    far = fitted(f"k{order} far", 4 / x - 1) / sqrt(x)
    near, far = (near * exp(x), far) if scaled else (near, far * exp(-x))
    return where(x == 0, math.inf, where(x < 2, near, far))


@in_float64
def airy_ai(x: Tensor) -> Tensor:
    """Airy's function Ai. Away from zero it is computed from Bessel functions of order 1/3."""
    root = sqrt(abs(x))
    angle = 2 / 3 * abs(x) * root
    falling = fitted("airy far", 3.6 / angle - 1) * exp(-angle) / sqrt(angle) / math.pi
    waving = _oscillation("airy", angle, math.pi / 4)[0]
    return where(
        (x > 2) | (x < -4), root / math.sqrt(3) * where(x > 0, falling, waving), fitted("airy", x + 1)
    )
