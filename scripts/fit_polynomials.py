"""Derives the polynomials of the lowering's math functions, and writes harness/lowering/core/coefficients.py.

Each one interpolates its function at Chebyshev nodes, with the fewest terms that leave a relative error below
a quarter of the format's last place. Run it from the repository's root; it needs mpmath.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

mp.mp.dps = 50
TARGET = Path("harness/lowering/core/coefficients.py")
PRECISION = {32: 24, 64: 53}
BOTH = (32, 64)


@dataclass(frozen=True)
class Fit:
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    widths: tuple[int, ...] = (64,)
    crosses_zero: bool = False  # then the error is absolute, not relative


def of_square(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def erfinv_ratio(w: mp.mpf) -> mp.mpf:
    """`erfinv(x) / x`, where w is `-log(1 - x * x)`."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + w + mp.log1p(x), mp.sqrt(w) * 0.9) / x


def beyond(start: float, function: Callable[[mp.mpf], mp.mpf], power: int = 1) -> Fit:
    """A function from `start` to infinity, of `2 * (start / x)**power - 1`."""
    return Fit(lambda t: function(start * mp.root(2 / (t + 1), power)), -1, 1)


def envelope(order: mp.mpf, x: mp.mpf) -> mp.mpc:
    """What is left of the Hankel function J + iY without its decay and its oscillation: P + iQ."""
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) / mp.expj(x - (2 * order + 1) * mp.pi / 4)


def oscillation_fits(name: str, order: mp.mpf, start: float) -> dict[str, Fit]:
    return {
        f"{name} p": beyond(start, lambda x: envelope(order, x).real, 2),
        f"{name} q": beyond(start, lambda x: envelope(order, x).imag * x, 2),
    }


def bessel_fits(n: int) -> dict[str, Fit]:
    """Near zero the functions of the second kind come without their logarithm and their pole."""

    def plain_y(x: mp.mpf) -> mp.mpf:
        return (mp.bessely(n, x) - 2 / mp.pi * mp.log(x) * mp.besselj(n, x)) * x**n

    def plain_k(x: mp.mpf) -> mp.mpf:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x / 2) * mp.besseli(n, x)) * x**n

    return {
        f"i{n}": Fit(of_square(lambda x: mp.besseli(n, x) / x**n), 0, 64),
        f"i{n} far": beyond(8, lambda x: mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)),
        f"k{n}": Fit(of_square(plain_k), 0, 4, crosses_zero=True),
        f"k{n} far": beyond(2, lambda x: mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)),
        f"j{n}": Fit(of_square(lambda x: mp.besselj(n, x) / x**n), 0, 25, crosses_zero=True),
        f"y{n}": Fit(of_square(plain_y), 0, 25, crosses_zero=True),
        **oscillation_fits(f"hankel{n}", mp.mpf(n), 5),
    }


FITS = {
    "sin": Fit(of_square(lambda x: (mp.sin(x) - x) / x**3), 0, 0.62, BOTH),
    "cos": Fit(of_square(lambda x: (mp.cos(x) - 1) / x**2), 0, 0.62, BOTH),
    "atan": Fit(of_square(lambda x: (mp.atan(x) - x) / x**3), 0, 1, BOTH),
    "atanh": Fit(of_square(lambda x: (mp.atanh(x) - x - x**3 / 3) / x**5), 0, 0.03, BOTH),
    "exp": Fit(lambda x: (mp.expm1(x) - x) / x**2, -0.35, 0.36, BOTH),
    "erf": Fit(of_square(lambda x: mp.erf(x) / x), 0, 1, BOTH),
    "erfcx": Fit(scaled_erfc, -1, 1, BOTH),
    "erfinv": Fit(lambda t: erfinv_ratio(t + 3), -3, 3),
    "erfinv far": Fit(lambda t: erfinv_ratio(mp.exp(t + 2.5)) / mp.exp(t / 2 + 1.25), -0.71, 0.73),
    "erfinv farthest": Fit(lambda t: erfinv_ratio(mp.exp(t + 5)) / mp.exp(t / 2 + 2.5), -1.79, 1.62),
    "lgamma": Fit(lambda t: mp.loggamma(2 + t) / t, -0.5, 0.51),
    **bessel_fits(0),
    **bessel_fits(1),
    "airy": Fit(lambda t: mp.airyai(t - 1), -3, 3, crosses_zero=True),
    "airy far": beyond(1.8, lambda x: mp.besselk(mp.mpf(1) / 3, x) * mp.exp(x) * mp.sqrt(x)),
    **oscillation_fits("airy", mp.mpf(1) / 3, 5),
}


def nodes(fit: Fit, count: int) -> list[mp.mpf]:
    low, high = mp.mpf(fit.low), mp.mpf(fit.high)
    return [low + (high - low) * (1 + mp.cospi(mp.mpf(2 * k + 1) / (2 * count))) / 2 for k in range(count)]


def interpolate(fit: Fit, count: int) -> list[mp.mpf]:
    """Coefficients from the highest power down, by Newton's divided differences."""
    points = nodes(fit, count)
    differences = [fit.function(x) for x in points]
    for order in range(1, count):
        for k in reversed(range(order, count)):
            differences[k] = (differences[k] - differences[k - 1]) / (points[k] - points[k - order])
    result: list[mp.mpf] = []
    for point, difference in zip(points[::-1], differences[::-1], strict=True):
        result = [a - point * b for a, b in zip([*result, difference], [0, *result], strict=True)]
    return result


def shortest(name: str, fit: Fit, width: int) -> list[float]:
    checks = [(x, fit.function(x)) for x in nodes(fit, 60)]
    bound = 2.0 ** -(PRECISION[width] + 1)
    for count in range(2, 56):
        coefficients = interpolate(fit, count)
        if all(
            abs(mp.polyval(coefficients, x) - y) < bound * (fit.crosses_zero or abs(y)) for x, y in checks
        ):
            return [float(mp.nstr(c, 9 if width == 32 else 30)) for c in coefficients]
    raise ValueError(f"{name} needs too many terms: change its variable or split its interval")


def main() -> None:
    lines = [
        '"""Polynomials by name and width, highest power first. Written by scripts/fit_polynomials.py."""',
        "",
        "# fmt: off",
        "POLYNOMIALS: dict[tuple[str, int], tuple[float, ...]] = {",
    ]
    for name, fit in FITS.items():
        for width in fit.widths:
            numbers = ", ".join(map(repr, shortest(name, fit, width))) + ","
            rows = textwrap.wrap(numbers, 100, break_on_hyphens=False)
            lines += [f'    ("{name}", {width}): (', *(" " * 8 + row for row in rows), "    ),"]
    TARGET.write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
