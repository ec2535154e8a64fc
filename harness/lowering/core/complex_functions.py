"""Elementary functions of complex tensors, on their principal branches."""

from __future__ import annotations

import math

from harness.lowering.core import functions as fn
from harness.lowering.core.elementwise import hypot, imag, make_complex, real, where
from harness.lowering.core.floats import copysign
from harness.lowering.core.tensor import Tensor


def _times_i(z: Tensor) -> Tensor:
    return make_complex(-imag(z), real(z))


def _over_i(z: Tensor) -> Tensor:
    return make_complex(imag(z), -real(z))


def _shifted(z: Tensor, by: float) -> Tensor:
    """Adds a real number to the real part alone.

    Adding a complex number would turn an imaginary part of -0, which picks the side of a cut, into 0.
    """
    return make_complex(real(z) + by, imag(z))


def scaled(z: Tensor, factor: float | Tensor) -> Tensor:
    return make_complex(real(z) * factor, imag(z) * factor)


def angle(z: Tensor) -> Tensor:
    return fn.atan2(imag(z), real(z))


def polar(size: Tensor, phase: Tensor) -> Tensor:
    return make_complex(size * fn.cos(phase), size * fn.sin(phase))


def exp(z: Tensor) -> Tensor:
    size, y = fn.exp(real(z)), imag(z)
    return make_complex(size * fn.cos(y), where(y == 0, y, size * fn.sin(y)))


def expm1(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    half = fn.sin(y / 2)
    return make_complex(fn.expm1(x) * fn.cos(y) - 2 * half * half, fn.exp(x) * fn.sin(y))


def log(z: Tensor) -> Tensor:
    return make_complex(fn.log(abs(z)), angle(z))


def log1p(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    size = where(abs(z) < 0.5, fn.log1p(x * (2 + x) + y * y) / 2, fn.log(hypot(1 + x, y)))
    return make_complex(size, fn.atan2(y, 1 + x))


def sqrt(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    large = fn.sqrt(abs(x) / 2 + abs(z) / 2)
    small = where((large == 0) | (abs(y) == math.inf), large, abs(y) / (2 * large))
    return make_complex(where(x < 0, small, large), copysign(where(x < 0, large, small), y))


def rsqrt(z: Tensor) -> Tensor:
    return 1 / sqrt(z)


def power(base: Tensor, exponent: Tensor) -> Tensor:
    known = exponent.constant()
    if known is not None and known.size == 1 and known.item() in (2, 3, -1, -2):
        count = int(known.item().real)
        whole = math.prod([base] * (abs(count) - 1), start=base)
        return whole if count > 0 else 1 / whole
    vanishes = (base == 0) & (real(exponent) > 0)
    return where(exponent == 0, 1, where(vanishes, 0, exp(exponent * log(base))))


def sigmoid(z: Tensor) -> Tensor:
    return 1 / (1 + exp(-z))


def sinh(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return make_complex(fn.sinh(x) * fn.cos(y), where(y == 0, y, fn.cosh(x) * fn.sin(y)))


def cosh(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return make_complex(fn.cosh(x) * fn.cos(y), where(y == 0, y, fn.sinh(x) * fn.sin(y)))


def tanh(z: Tensor) -> Tensor:
    """The hyperbolic tangent, in a form divided through by cosh(x) squared, which would overflow."""
    slope, sine, cosine = fn.tanh(real(z)), fn.sin(imag(z)), fn.cos(imag(z))
    secant = 1 / fn.cosh(real(z))
    norm = cosine * cosine + slope * slope * sine * sine
    return make_complex(slope / norm, sine * cosine * secant * secant / norm)


def sin(z: Tensor) -> Tensor:
    return _over_i(sinh(_times_i(z)))


def cos(z: Tensor) -> Tensor:
    return cosh(_times_i(z))


def tan(z: Tensor) -> Tensor:
    return _over_i(tanh(_times_i(z)))


def _roots(z: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The parts of sqrt(1 - z) and sqrt(1 + z), which give the inverse functions without cancellation."""
    below, above = sqrt(_shifted(-z, 1)), sqrt(_shifted(z, 1))
    return real(below), imag(below), real(above), imag(above)


def asin(z: Tensor) -> Tensor:
    a, b, c, d = _roots(z)
    return make_complex(fn.atan2(real(z), a * c - b * d), fn.asinh(a * d - b * c))


def acos(z: Tensor) -> Tensor:
    a, b, c, d = _roots(z)
    return make_complex(2 * fn.atan2(a, c), fn.asinh(c * b - d * a))


def asinh(z: Tensor) -> Tensor:
    return _over_i(asin(_times_i(z)))


def acosh(z: Tensor) -> Tensor:
    turned = acos(z)
    return make_complex(abs(imag(turned)), copysign(real(turned), imag(z)))


def atanh(z: Tensor) -> Tensor:
    return scaled(log1p(z) - log1p(-z), 0.5)


def atan(z: Tensor) -> Tensor:
    return _over_i(atanh(_times_i(z)))
