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

mp.mp.dps = 80
TARGET = Path("harness/lowering/core/coefficients.py")
PRECISION = {32: 24, 64: 53}


@dataclass(frozen=True)
class Fit:
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    widths: tuple[int, ...] = (32, 64)


def of_square(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda z: function(mp.sqrt(z))


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


FITS = {
    "sin": Fit(of_square(lambda x: (mp.sin(x) - x) / x**3), 0, 0.62),
    "cos": Fit(of_square(lambda x: (mp.cos(x) - 1) / x**2), 0, 0.62),
    "atan": Fit(of_square(lambda x: (mp.atan(x) - x) / x**3), 0, 1),
    "atanh": Fit(of_square(lambda x: (mp.atanh(x) - x - x**3 / 3) / x**5), 0, 0.03),
    "exp": Fit(lambda x: (mp.expm1(x) - x) / x**2, -0.35, 0.36),
    "erf": Fit(of_square(lambda x: mp.erf(x) / x), 0, 1),
    "erfcx": Fit(scaled_erfc, -1, 1),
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
    checks = [(x, fit.function(x)) for x in nodes(fit, 150)]
    for count in range(2, 48):
        coefficients = interpolate(fit, count)
        if all(abs(mp.polyval(coefficients, x) / y - 1) < 2.0 ** -(PRECISION[width] + 1) for x, y in checks):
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
