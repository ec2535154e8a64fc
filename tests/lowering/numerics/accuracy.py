"""Errors in last places, with IEEE special values held to be exact."""

import numpy as np

from harness.lowering import Profile
from harness.lowering.core.builder import Builder
from harness.lowering.core.creation import constant


def evaluate(function, *arrays):
    """The expression that `function` builds, folded at import. It spares a compile."""
    with Builder(Profile()).active():
        result = function(*map(constant, arrays)).constant()
    assert result is not None
    return result


def spread(dtype, count=504):
    """Special values, and magnitudes from all over the type's range, with both signs."""
    generator, info = np.random.default_rng(0), np.finfo(dtype)
    parts = [
        [0, np.inf, np.nan, 1, 2, 3, 0.5, 1.5, 2.5, 88.5, 89.3, 709.5, 710.3, 1e4, 1e10, info.max, info.tiny],
        np.pi / 2 * np.arange(1, 15),
        # The float of each type that lies closest to a multiple of pi/2.
        [16367173 * 2.0**72 if dtype == np.float32 else 6381956970095103 * 2.0**797],
        generator.uniform(0, 1, count),
        generator.uniform(0, 10, count),
        10 ** generator.uniform(-8, 8, count),
        2 ** generator.uniform(info.minexp, info.maxexp, count),
    ]
    magnitudes = np.concatenate(parts).astype(dtype)
    return np.concatenate([magnitudes, -magnitudes])


def errors(actual, exact, floor=0.0):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong. Subnormals may be flushed.

    Below `floor` the last place is taken to be that of `floor`, for functions that cross zero.
    """
    with np.errstate(all="ignore"):
        info, exact = np.finfo(actual.dtype), np.asarray(exact, np.float64)
        rounded = exact.astype(actual.dtype)
        error = np.abs(actual - exact) / np.spacing(np.clip(np.abs(rounded), floor, info.max / 2))
    same = (actual == rounded) & (np.signbit(actual) == np.signbit(rounded))
    special = ~np.isfinite(rounded) | np.isnan(actual) | ((exact == 0) & (floor == 0))
    error = np.where(special, np.where(same | (np.isnan(actual) & np.isnan(exact)), 0, np.inf), error)
    flushed = (exact != 0) & (np.abs(exact) <= info.tiny) & (np.abs(actual) <= info.tiny)
    return np.where(flushed, 0, error)


def assert_within(places, actual, exact, *arguments, floor=0.0):
    error = errors(actual, exact, floor)
    worst = error.argmax()
    at = ", ".join(repr(float(x[worst])) for x in arguments)
    assert error[worst] <= places, (
        f"at {at}: {actual[worst]!r}, not {exact[worst]!r} ({error[worst]:.3g} ulp)"
    )
