"""The special functions in float64, against mpmath. suites/torch_e2e compiles each on PyTorch's samples."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
from lowering.numerics.accuracy import assert_within, evaluate
from lowering.support import run_core

from harness.lowering.core import bessel, functions, gamma
from harness.lowering.core.control import together

INF, NAN = math.inf, math.nan
POSITIVE = [
    1e-30,
    1e-3,
    0.3,
    0.51,
    0.9,
    1.2,
    1.49,
    1.99,
    2.01,
    3.3,
    4.99,
    5.01,
    7.99,
    8.01,
    9.7,
    10.2,
    25.5,
    600.5,
]
SIGNED = [*POSITIVE, -1e-9, -0.3, -1.7, -3.99, -4.01, -6.5, -20.25]
UNIT = [1e-300, 1e-80, 1e-20, 1e-11, 1e-5, 0.01, 0.3, 0.499, 0.7, 0.99, 0.9987, 0.9988, 1 - 1e-9, 1 - 2**-53]


def ndtri(p):
    start = math.copysign(math.sqrt(-math.log(4 * p * (1 - p))), p - 0.5)
    return -ndtri(1 - p) if p > 0.5 else mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), start)


def of_order(function, order, **options):
    return functools.partial(function, order=order, **options)


# Ours, the exact function, ordinary arguments, special values, and the size below which errors are absolute.
CASES = {
    "erfcx": (
        functions.erfcx,
        lambda x: mp.erfc(x) * mp.exp(x * x),
        SIGNED,
        {INF: 0, -INF: INF, -30: INF},
        0,
    ),
    "erfinv": (gamma.erfinv, mp.erfinv, [*UNIT, -0.6], {0: 0, 1: INF, -1: -INF, 1.5: NAN}, 0),
    "ndtri": (gamma.ndtri, ndtri, UNIT, {0: -INF, 0.5: 0, 1: INF, -0.1: NAN, 2: NAN}, 0),
    "log_ndtr": (
        gamma.log_ndtr,
        lambda x: mp.log(mp.ncdf(x)),
        SIGNED[:-9] + SIGNED[-7:],
        {-INF: -INF, INF: 0},
        1e-2,
    ),
    "lgamma": (
        gamma.lgamma,
        lambda x: mp.loggamma(x).real,
        [*SIGNED, 1e300],
        {1: 0, 2: 0, 0: INF, -3: INF, INF: INF, -INF: INF},
        0,
    ),
    "digamma": (gamma.digamma, mp.digamma, SIGNED, {0: -INF, -2: NAN, INF: INF, -INF: NAN}, 1),
    "airy": (bessel.airy_ai, mp.airyai, SIGNED, {}, 1),
    "j0": (of_order(bessel.bessel_j, 0), mp.j0, [*SIGNED, 1e12], {0: 1}, 1),
    "j1": (of_order(bessel.bessel_j, 1), mp.j1, [*SIGNED, 1e12], {0: 0}, 1),
    "y0": (of_order(bessel.bessel_y, 0), lambda x: mp.bessely(0, x), POSITIVE, {0: -INF, -1: NAN}, 1),
    "y1": (of_order(bessel.bessel_y, 1), lambda x: mp.bessely(1, x), POSITIVE, {0: -INF, -1: NAN}, 1),
    "i0": (of_order(bessel.bessel_i, 0), lambda x: mp.besseli(0, x), SIGNED, {0: 1}, 0),
    "i1e": (
        of_order(bessel.bessel_i, 1, scaled=True),
        lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
        SIGNED,
        {0: 0, INF: 0},
        0,
    ),
    "k0": (of_order(bessel.bessel_k, 0), lambda x: mp.besselk(0, x), POSITIVE, {0: INF, -1: NAN, INF: 0}, 0),
    "k1e": (
        of_order(bessel.bessel_k, 1, scaled=True),
        lambda x: mp.besselk(1, x) * mp.exp(x),
        POSITIVE,
        {0: INF, -1: NAN},
        0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_one_argument(name):
    function, exact, ordinary, special, floor = CASES[name]
    x = np.array([*ordinary, *special, NAN], np.float64)
    with mp.workdps(20):
        expected = [*(float(exact(mp.mpf(point))) for point in ordinary), *special.values(), NAN]
    assert_within(64, evaluate(function, x), np.array(expected), x, floor=floor)


def test_two_arguments():
    with mp.workdps(100):  # mpmath's error here is absolute
        zeta = {(s, q): mp.zeta(s, q) for s in (1.01, 2, 3.5, 30) for q in (0.01, 1, 7.5, 1e3)}
    zeta |= {
        (s, q): mp.fsum((q + k) ** -s for k in range(41)) + mp.zeta(s, q + 41)
        for s in (2, 3)
        for q in (-0.3, -40.2)
    }
    zeta |= {(1, 2): INF, (0.5, 2): NAN, (2, -3): INF, (2.5, -0.5): NAN, (NAN, 1): NAN, (2, NAN): NAN}
    zeta[2, -1e15 - 0.5] = math.pi**2
    points = [(a, x) for a in (0.01, 1, 4.5, 30) for x in (0.001, 0.9, 5, 40)] + [(1e4, 9900), (1e4, 10200)]
    lower = {(a, x): mp.gammainc(a, 0, x, regularized=True) for a, x in points}
    upper = {(a, x): mp.gammainc(a, x, mp.inf, regularized=True) for a, x in points}
    ends = {
        (0, 1): 1,
        (1, 0): 0,
        (INF, 1): 0,
        (1, INF): 1,
        (0, 0): NAN,
        (INF, INF): NAN,
        (-1, 1): NAN,
        (1, NAN): NAN,
    }
    tables = [zeta, lower | ends, upper | {point: 1 - value for point, value in ends.items()}]
    columns = [np.array(column, np.float64) for table in tables[:2] for column in zip(*table, strict=True)]
    outputs = run_core(
        lambda s, q, a, x: [gamma.zeta(s, q), *together(gamma.igamma(a, x), gamma.igammac(a, x))], *columns
    )
    for actual, table in zip(outputs, tables, strict=True):
        np.testing.assert_allclose(actual, [float(value) for value in table.values()], rtol=1e-12)
