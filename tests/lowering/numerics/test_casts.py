"""Casts to and from the small floats on IREE: every code, every tie, and the floats on either side of it."""

import functools

import ml_dtypes
import numpy as np
import pytest
from lowering.support import run_core

from harness.lowering.core import dtypes
from harness.lowering.core.casts import convert, to_exponent
from harness.lowering.core.control import together
from harness.lowering.core.dtypes import float8_e8m0fnu, float16, float32, float64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EIGHT_BITS = [dtypes.float8_e4m3fn, dtypes.float8_e4m3fnuz, dtypes.float8_e5m2, dtypes.float8_e5m2fnuz]
FINITE = [dtypes.float6_e2m3fn, dtypes.float6_e3m2fn, dtypes.float4_e2m1fn]
SMALL = [float16, dtypes.bfloat16, *EIGHT_BITS, *FINITE]
ROUNDINGS = [(mode, saturate) for mode in ("up", "down", "nearest") for saturate in (True, False)]


def every_code(dtype):
    codes = np.arange(2**16) % 2**dtype.bits
    return codes.astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy)


def steps(dtype):
    """The magnitudes that the type holds, and the next one that it would."""
    values = np.unique(np.abs(every_code(dtype).astype(np.float64)))
    values = values[np.isfinite(values)]
    return np.append(values, 2 * values[-1] - values[-2])


@functools.cache
def hard_cases(source):
    parts = [[np.inf, np.nan, 1e30, 1e-30, np.finfo(source).max]]
    for values in map(steps, SMALL):
        ties = ((values[1:] + values[:-1]) / 2).astype(source)
        parts += [values, ties, np.nextafter(ties, source(0)), np.nextafter(ties, source(np.inf))]
    magnitudes = np.unique(np.concatenate(parts).astype(source))
    return np.resize(np.concatenate([magnitudes, -magnitudes]), 2**19)


def assert_identical(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.fixture(scope="module")
def narrowed():
    keys = [(dtype, False) for dtype in SMALL] + [(dtype, True) for dtype in EIGHT_BITS]

    def compute(x):
        exponents = [to_exponent(x, mode, saturate=saturate) for mode, saturate in ROUNDINGS]
        return together(*(convert(x, dtype, saturate=saturate) for dtype, saturate in keys), *exponents)

    return dict(zip(keys + ROUNDINGS, run_core(compute, hard_cases(np.float32)), strict=True))


def test_every_code_widens():
    codes = [every_code(dtype) for dtype in (*SMALL, float8_e8m0fnu)]
    outputs = run_core(lambda *inputs: together(*(x.to(float32) for x in inputs)), *codes)
    for actual, given in zip(outputs, codes, strict=True):
        assert_identical(actual, given.astype(np.float32))


@pytest.mark.parametrize("dtype", SMALL, ids=str)
def test_narrowing(dtype, narrowed):
    x = hard_cases(np.float32)
    defined = ~np.isnan(x) | (dtype not in FINITE)
    assert_identical(narrowed[dtype, False][defined], x[defined].astype(dtype.numpy))


@pytest.mark.parametrize("dtype", EIGHT_BITS, ids=str)
def test_saturation(dtype, narrowed):
    assert_identical(
        narrowed[dtype, True], np.clip(hard_cases(np.float32), *dtype.limits).astype(dtype.numpy)
    )


@pytest.mark.parametrize(("mode", "saturate"), ROUNDINGS)
def test_powers_of_two(mode, saturate, narrowed):
    """The table of ONNX's Cast. It leaves negative numbers open."""
    x = hard_cases(np.float32).astype(np.float64)
    below = 2 ** np.floor(np.log2(x))
    rises = {"up": x > below, "down": False, "nearest": x >= 1.5 * below}[mode]
    low, high = 2.0**-127, 2.0**127
    expected = np.clip(np.where(rises, 2 * below, below), low, high)
    expected = expected if saturate else np.where((x < low) | (x > high), np.nan, expected)
    assert_identical(narrowed[mode, saturate][~(x < 0)], expected[~(x < 0)].astype(ml_dtypes.float8_e8m0fnu))


def test_float64_is_rounded_once():
    """Through float32, a number just beside a tie would become the tie."""
    x, targets = hard_cases(np.float64), [float16, dtypes.bfloat16, dtypes.float8_e4m3fn]
    outputs = run_core(lambda x: together(*(x.to(dtype).to(float64) for dtype in targets)), x)
    for actual, dtype in zip(outputs, targets, strict=True):
        values = steps(dtype)
        inside = (np.abs(x) <= values[-2]) & (np.abs(x) >= np.finfo(np.float32).tiny)
        size = np.abs(x[inside])
        above = np.searchsorted(values, size)
        tie = (values[above - 1] + values[above]) / 2
        nearest = values[above - ((size < tie) | ((size == tie) & (above % 2 == 1)))]
        np.testing.assert_array_equal(actual[inside], np.copysign(nearest, x[inside]))


def test_small_integers_wrap():
    x, targets = np.arange(-32, 32, dtype=np.int32), [dtypes.int4, dtypes.uint4, dtypes.int2, dtypes.uint2]
    outputs = run_core(lambda x: together(*(x.to(dtype).to(float32) for dtype in targets)), x)
    for actual, dtype in zip(outputs, targets, strict=True):
        low = dtype.limits[0]
        np.testing.assert_array_equal(actual, (x - low) % 2**dtype.bits + low)
