"""The elementary functions on IREE, against the C library in float64."""

import functools
import math

import mpmath
import numpy as np
import pytest
from lowering.numerics.accuracy import assert_within, spread
from lowering.support import lower_core, run_core

from harness.lowering.core import floats, functions
from harness.lowering.core.control import together
from harness.lowering.core.creation import constant, vector
from harness.lowering.core.elementwise import remainder

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
UNARY = {
    **dict.fromkeys(["floor", "ceil", "trunc", "round_even"], 0),
    **dict.fromkeys(["exp", "log", "expm1", "log1p", "sin", "cos", "asin", "acos", "atan"], 3),
    **dict.fromkeys(["sinh", "cosh", "asinh", "acosh", "atanh"], 4),
    **dict.fromkeys(["tan", "tanh", "erf", "erfc"], 5),
}
BINARY = {
    "pow": (functions.power, 1),
    "atan2": (functions.atan2, 3),
    "fmod": (remainder, 0),
    "copysign": (floats.copysign, 0),
}
EXPONENTS = (0, 1, 2, 3, -1, -2, 0.5, -0.5)


@functools.cache
def unary_results(dtype):
    outputs = run_core(lambda x: together(*(getattr(functions, name)(x) for name in UNARY)), spread(dtype))
    return dict(zip(UNARY, outputs, strict=True))


@functools.cache
def pairs(dtype):
    x = spread(dtype)
    special = np.array([0, np.inf, np.nan, 1, 2, 3, 0.5, 1.5, 4, 10, 7, 1e30, 0.25, 15, 9, 2**23 + 1], dtype)
    a, b = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    return np.append(x, a), np.append(np.random.default_rng(1).permutation(x), b)


@functools.cache
def binary_results(dtype):
    def compute(x, y):
        results = [function(x, y) for function, _ in BINARY.values()]
        return together(*results, *(functions.power(x, n) for n in EXPONENTS), floats.next_after(x, y))

    return dict(zip([*BINARY, *EXPONENTS, "nextafter"], run_core(compute, *pairs(dtype)), strict=True))


@TYPES
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    x, actual = spread(dtype), unary_results(dtype)[name]
    exact = np.rint if name == "round_even" else getattr(np, name, None) or np.vectorize(getattr(math, name))
    if (name, dtype) == ("erf", np.float32):  # the plain op, which gives +0 for -0
        x, actual = x[x != 0], actual[x != 0]
    expected = exact(x.astype(np.float64))
    if name in ("cos", "tan"):  # C libraries lose digits where an angle is closest to a quarter turn
        close = np.abs(np.cos(x.astype(np.float64))) < 1e-15
        expected[close] = [float(getattr(mpmath, name)(float(angle))) for angle in x[close]]
    assert_within(UNARY[name], actual, expected, x)


@TYPES
@pytest.mark.parametrize("name", BINARY)
def test_binary(name, dtype):
    x, y = pairs(dtype)
    exact = getattr(np, name)(x.astype(np.float64), y.astype(np.float64))
    assert_within(BINARY[name][1], binary_results(dtype)[name], exact, x, y)


@TYPES
def test_powers_that_can_be_exact_are(dtype):
    (x, y), actual = pairs(dtype), binary_results(dtype)["pow"]
    for base, exponent, value in [
        (3, 2, 9),
        (-2, 3, -8),
        (10, 7, 1e7),
        (9, 0.5, 3),
        (0.25, -1.5, 8),
        (7, 7, 823543),
    ]:
        assert set(actual[(x == base) & (y == exponent)]) == {value}


@TYPES
@pytest.mark.parametrize("exponent", EXPONENTS)
def test_constant_exponent(exponent, dtype):
    x, actual = pairs(dtype)[0], binary_results(dtype)[exponent]
    # With an array of exponents NumPy calls pow, and takes no short cut of its own.
    exact = np.pow(x.astype(np.float64), np.full(x.shape, float(exponent)))
    kept = ~(np.abs(exact) > 1 / np.finfo(dtype).tiny) | np.isinf(exact)  # the reciprocals of subnormals
    assert_within(2, actual[kept], exact[kept], x[kept])


@TYPES
def test_next_after(dtype):
    np.testing.assert_array_equal(binary_results(dtype)["nextafter"], np.nextafter(*pairs(dtype)))


def test_frexp_and_ldexp():
    x = spread(np.float32)
    shift = np.random.default_rng(2).integers(-300, 300, x.shape, np.int32)
    fraction, exponent, scaled = run_core(
        lambda x, n: together(*floats.frexp(x), floats.ldexp(x, n)), x, shift
    )
    np.testing.assert_array_equal(fraction, np.frexp(x)[0])
    np.testing.assert_array_equal(exponent, np.where(np.isfinite(x), np.frexp(x)[1], 0))
    assert_within(0, scaled, np.ldexp(x.astype(np.float64), shift), x, shift)


def test_integer_power():
    x, y = (a.ravel() for a in np.meshgrid(np.arange(-3, 5), [-3, -2, -1, 0, 1, 2, 5, 39, 70, 2**40 + 1]))
    rows = zip(x.tolist(), y.tolist(), strict=True)
    wrapped = [pow(a, b, 2**64) if b >= 0 else pow(a, -b, 2**64) * (abs(a) == 1) for a, b in rows]
    expected = np.array(wrapped, np.uint64).view(np.int64)

    def compute(a, b):
        return [functions.power(a, b), functions.power(a, 5), functions.power(constant(x), constant(y))]

    at_run_time, fifth, folded = run_core(compute, x, y, dynamic=True)
    np.testing.assert_array_equal(at_run_time, expected)
    np.testing.assert_array_equal(folded, expected)
    np.testing.assert_array_equal(fifth, x**5)


def test_a_size_computed_as_a_power_stays_static():
    def compute():
        assert functions.power(vector([2, 3]), vector([4, 2])).dims() == [16, 9]
        return []

    lower_core(compute)


def test_common_float32_functions_stay_plain_ops():
    def compute(x):
        names = ("exp", "log", "tanh", "erf", "sqrt")
        return [*(getattr(functions, name)(x) for name in names), functions.power(x, 2)]

    text = lower_core(compute, np.zeros(4, np.float32)).text()
    assert (text.count(" math."), text.count(" arith.mulf"), text.count("select")) == (5, 1, 0)
