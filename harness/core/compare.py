"""Whether outputs match their reference. docs/comparison.md states the rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from harness.core.case import Data, Tolerance

# Per dtype: the relative tolerance, and the rounding noise that sums leave in an output of magnitude 1.
# Floats of one byte or less have so few values that a neighbour is a wrong answer: they match exactly.
_DEFAULTS = {
    "float64": (1e-9, 1e-14),
    "complex128": (1e-9, 1e-14),
    "float32": (1e-4, 1e-6),
    "complex64": (1e-4, 1e-6),
    "float16": (2e-3, 1e-6),
    "complex32": (2e-3, 1e-6),
    "bfloat16": (1e-2, 1e-6),
}
WRONG_VALUES = "wrong values"


@dataclass(frozen=True)
class Comparison:
    ok: bool
    signature: str = ""  # the kind of mismatch, with no indices or sizes
    message: str = ""
    max_error: float | None = None  # largest absolute difference between finite numbers
    weak: bool = False  # matched, but on outputs that say little
    failures: dict[int, Comparison] = field(default_factory=dict)  # by output, where only values differ


def compare(
    actual: Sequence[Data], expected: Sequence[Data], tolerance: Tolerance | None, *, values: bool = True
) -> Comparison:
    """Compares count, kind, dtype and shape, and with `values` the elements too."""
    try:
        pairs = list(_paired_tensors(actual, expected))
    except _StructureDiffers as difference:
        return Comparison(False, *difference.args)
    if not values:
        return Comparison(True)
    results = [(index, _compare_values(label, got, want, tolerance)) for index, label, got, want in pairs]
    max_error = max((r.max_error for _, r in results if r.max_error is not None), default=None)
    failed = groupby((pair for pair in results if not pair[1].ok), key=lambda pair: pair[0])
    if failures := {index: _joined([r for _, r in group]) for index, group in failed}:
        return replace(_joined(list(failures.values())), max_error=max_error, failures=failures)
    return Comparison(True, max_error=max_error, weak=all(_says_little(want) for *_, want in pairs))


def _joined(failures: Sequence[Comparison]) -> Comparison:
    return Comparison(False, failures[0].signature, "\n".join(each.message for each in failures))


def allowed_errors(want: np.ndarray, tolerance: Tolerance | None) -> np.ndarray:
    """How far each element may be from that of `want`."""
    if not (want.size and is_float(want)):
        return np.zeros(want.shape)
    magnitude = _magnitude(_widen(want))
    rtol, atol = _bounds(want.dtype, magnitude, tolerance)
    return (atol + rtol * magnitude).reshape(want.shape)


def wrong_elements(got: np.ndarray, want: np.ndarray, tolerance: Tolerance | None) -> np.ndarray:
    """Where two tensors of one shape and dtype differ."""
    if not is_float(want):
        return np.asarray(got != want)
    a, e = _widen(got), _widen(want)
    with np.errstate(all="ignore"):
        near = np.abs(a - e) <= allowed_errors(want, tolerance).ravel()
    return ~(near | (a == e) | (np.isnan(a) & np.isnan(e))).reshape(want.shape)


def bounds_for(expected: np.ndarray, tolerance: Tolerance | None) -> tuple[float, float]:
    """The rtol and atol that `compare` holds this output to."""
    if not (expected.size and is_float(expected)):
        return 0.0, 0.0
    return _bounds(expected.dtype, _magnitude(_widen(expected)), tolerance)


def default_rtol(dtype_name: str) -> float:
    """Zero for the types that match exactly."""
    return _DEFAULTS.get(dtype_name, (0.0, 0.0))[0]


class _StructureDiffers(Exception):
    """Its arguments are a signature and a message."""


def _paired_tensors(
    actual: Sequence[Data], expected: Sequence[Data], prefix: str = "output "
) -> Iterator[tuple[int, str, np.ndarray, np.ndarray]]:
    if len(actual) != len(expected):
        raise _StructureDiffers("wrong output count", f"got {len(actual)} outputs, expected {len(expected)}")
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        label = f"{prefix}{index}"
        if _kind(got) != _kind(want):
            raise _StructureDiffers(
                "wrong kind of output", f"{label}: got {_kind(got)}, expected {_kind(want)}"
            )
        if isinstance(got, list) and isinstance(want, list):
            if len(got) != len(want):
                message = f"{label}: got a sequence of {len(got)} tensors, expected {len(want)}"
                raise _StructureDiffers("wrong sequence length", message)
            yield from ((index, *item[1:]) for item in _paired_tensors(got, want, f"{label}, item "))
        elif want is not None:
            got, want = np.asarray(got), np.asarray(want)
            if _dtype_name(got) != _dtype_name(want):
                message = f"{label}: got dtype {_dtype_name(got)}, expected {_dtype_name(want)}"
                raise _StructureDiffers("wrong dtype", message)
            if got.shape != want.shape:
                message = f"{label}: got shape {list(got.shape)}, expected {list(want.shape)}"
                raise _StructureDiffers("wrong shape", message)
            yield index, label, got, want


def _kind(value: Data) -> str:
    return "an empty optional" if value is None else "a sequence" if isinstance(value, list) else "a tensor"


def _dtype_name(array: np.ndarray) -> str:
    return "string" if array.dtype.kind in "OSUT" else array.dtype.name


def is_float(array: np.ndarray) -> bool:
    # By name, since numpy gives most ml_dtypes types no kind.
    return array.dtype.name.startswith(("float", "bfloat", "complex"))


def _widen(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.complex128 if "complex" in array.dtype.name else np.float64).ravel()


def _compare_values(label: str, got: np.ndarray, want: np.ndarray, tolerance: Tolerance | None) -> Comparison:
    if want.size == 0:
        return Comparison(True)
    if is_float(want):
        return _compare_floats(label, got, want, tolerance)
    wrong = (got != want).ravel()
    if _dtype_name(want) == "string":
        distance, max_error = wrong, None
    else:
        # Unsigned subtraction is exact over the whole 64-bit range, where float64 is not.
        high, low = np.maximum(got, want).ravel(), np.minimum(got, want).ravel()
        distance = high.astype(np.int64).view(np.uint64) - low.astype(np.int64).view(np.uint64)
        max_error = float(distance.max())
    if not wrong.any():
        return Comparison(True, max_error=max_error)
    message = _describe(label, got, want, wrong, int(distance.argmax()))
    return Comparison(False, WRONG_VALUES, message, max_error)


def _compare_floats(label: str, got: np.ndarray, want: np.ndarray, tolerance: Tolerance | None) -> Comparison:
    a, e = _widen(got), _widen(want)
    finite = np.isfinite(a) & np.isfinite(e)
    with np.errstate(all="ignore"):
        error = np.where(finite, np.abs(a - e), 0.0)
        magnitude = _magnitude(e)
        rtol, atol = _bounds(want.dtype, magnitude, tolerance)
        excess = error - (atol + rtol * magnitude)
    max_error = float(min(error.max(), np.finfo(np.float64).max)) if finite.any() else None

    parts = [(a.real, e.real), (a.imag, e.imag)] if a.dtype.kind == "c" else [(a, e)]
    wrong_nan, wrong_infinity, too_far = np.zeros_like(finite), np.zeros_like(finite), ~(excess <= 0)
    for x, y in parts:
        wrong_nan |= np.isnan(x) != np.isnan(y)
        wrong_infinity |= (np.isinf(x) | np.isinf(y)) & (x != y)
        if len(parts) == 2:  # the finite half of a complex number whose other half is not
            lone = ~finite & np.isfinite(x) & np.isfinite(y)
            too_far[lone] |= ~np.isclose(x[lone], y[lone], rtol=rtol, atol=atol)
    wrong = wrong_nan | wrong_infinity | too_far
    if not wrong.any():
        return Comparison(True, max_error=max_error)

    if wrong_nan.any():
        signature, worst = "NaN in other places", wrong_nan.argmax()
    elif wrong_infinity.any():
        signature, worst = "wrong infinity", wrong_infinity.argmax()
    else:
        signature, worst = WRONG_VALUES, np.where(too_far, excess, -np.inf).argmax()
    message = f"{_describe(label, got, want, wrong, int(worst))} (rtol {rtol:.3g}, atol {atol:.3g})"
    return Comparison(False, signature, message, max_error)


def _magnitude(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.minimum(np.where(np.isfinite(values), np.abs(values), 0.0), np.finfo(np.float64).max)


def _bounds(dtype: np.dtype, magnitude: np.ndarray, tolerance: Tolerance | None) -> tuple[float, float]:
    """The rtol and atol for one output. Only an override's atol is taken whatever the output's scale."""
    default_rtol, noise = _DEFAULTS.get(dtype.name, (0.0, 0.0))
    rtol = default_rtol if tolerance is None or tolerance.rtol is None else tolerance.rtol
    largest = float(magnitude.max())
    if tolerance is None or tolerance.atol is None:
        if largest == 0:
            return rtol, noise
        least = min(tolerance.least_atol, default_rtol * largest) if tolerance else 0.0
        return rtol, max(least, min(rtol, default_rtol) * _typical(magnitude) + noise * min(largest, 1.0))
    if tolerance.reason:
        return rtol, tolerance.atol
    if dtype.name not in _DEFAULTS:
        return rtol, 0.0
    # A test set's blanket atol would let zeros pass for an output that is tiny throughout.
    return rtol, min(tolerance.atol, max(rtol, default_rtol) * largest) if largest else tolerance.atol


def _typical(magnitude: np.ndarray) -> float:
    """The size of the terms whose cancellation gave the small elements, as far as the output shows it."""
    low, median = np.quantile(magnitude[magnitude > 0], [0.1, 0.5], method="lower")
    # Huge fill values, as in an attention mask, must not hide the ordinary ones among them.
    return min(float(median), max(1.0, 10 * float(low)))


def _describe(label: str, got: np.ndarray, want: np.ndarray, wrong: np.ndarray, worst: int) -> str:
    index = tuple(int(i) for i in np.unravel_index(worst, want.shape))
    return (
        f"{label}: {int(wrong.sum())} of {want.size} elements differ; "
        f"worst at {list(index)}: got {got[index]!s}, expected {want[index]!s}"
    )


def _says_little(array: np.ndarray) -> bool:
    """Empty, all NaN, or one value repeated: a wrong program could well give the same."""
    flat = _widen(array) if is_float(array) else array.ravel()
    if flat.size == 0 or (is_float(array) and np.isnan(flat).all()):
        return True
    return flat.size > 1 and bool((flat == flat[0]).all())
