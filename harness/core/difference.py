"""How large a mismatch is, and where in the output its wrong elements lie."""

from __future__ import annotations

import math

import numpy as np

from harness.core.measures import Difference

_ROWS, _COLUMNS = 16, 48  # of a picture, at most
_NEARLY_ALL = 0.9
_CHANCE = 1e-3  # a pattern is named only if elements picked at random would seldom form it


def describe(output: int, got: np.ndarray, want: np.ndarray, wrong: np.ndarray) -> Difference:
    """Measures and locates a mismatch. `wrong` has the shape of the other two, which hold numbers."""
    kind = np.complex128 if "complex" in want.dtype.name else np.float64
    with np.errstate(all="ignore"):
        error, signal = np.abs(got.astype(kind) - want.astype(kind)), np.abs(want.astype(kind))
    finite = np.isfinite(error)
    rms_error, rms_signal = rms(error[finite]), rms(signal[finite])
    return Difference(
        output=output,
        shape=list(want.shape),
        count=int(wrong.sum()),
        max_error=float(error[finite].max(initial=0)),
        rms_error=rms_error,
        snr_db=20 * (math.log10(rms_signal) - math.log10(rms_error)) if rms_error and rms_signal else None,
        where=_where(wrong),
        picture=_picture(wrong),
    )


def rms(magnitudes: np.ndarray) -> float:
    """The root mean square. Values are scaled first, as their squares may overflow."""
    largest = float(magnitudes.max(initial=0))
    return largest and largest * float(np.sqrt(np.mean(np.square(magnitudes / largest))))


def _where(wrong: np.ndarray) -> str:
    count = int(wrong.sum())
    if count == 1:
        return "one element"
    if count >= _NEARLY_ALL * wrong.size:
        return "everywhere" if count == wrong.size else "nearly everywhere"
    places = np.nonzero(wrong)
    bands = [_band(axis, np.unique(at), wrong.shape[axis], count) for axis, at in enumerate(places)]
    return " and ".join(filter(None, bands)) or _border(wrong, places) or "scattered"


def _band(axis: int, indices: np.ndarray, size: int, count: int) -> str:
    """One channel, a run of rows such as a last tile, or every nth column."""
    first, last, steps = int(indices[0]), int(indices[-1]), set(np.diff(indices).tolist())
    if len(steps) > 1 or (len(indices) / size) ** (count - 1) > _CHANCE:
        return ""
    if not steps:
        return f"at index {first} of axis {axis}"
    if len(indices) == 2 and steps != {1}:
        return f"at indices {first} and {last} of axis {axis}"
    step = "" if steps == {1} else f" in steps of {steps.pop()}"
    return f"at indices {first} to {last}{step} of axis {axis}"


def _border(wrong: np.ndarray, places: tuple[np.ndarray, ...]) -> str:
    """Of the last one, two or three axes, where windows meet the padding."""
    depths = [np.minimum(at, size - 1 - at) for at, size in zip(places, wrong.shape, strict=True)]
    for first in reversed(range(max(0, wrong.ndim - 3), wrong.ndim)):
        width = int(np.min(depths[first:], axis=0).max()) + 1
        inside = math.prod(max(0, size - 2 * width) / size for size in wrong.shape[first:])
        if (1 - inside) ** len(places[0]) < _CHANCE:
            axes = f"axes {first} to {wrong.ndim - 1}" if first < wrong.ndim - 1 else f"axis {first}"
            return f"on the border of {axes}, {width} deep"
    return ""


def _picture(wrong: np.ndarray) -> list[str]:
    """The last two axes, with the others overlaid. A digit is the share that is wrong, in ninths."""
    if wrong.size < 2:
        return []
    sizes = [1, *(size for size in wrong.shape if size > 1)]
    shares = wrong.reshape(-1, *sizes[-2:]).mean(axis=0)
    for axis, most in enumerate((_ROWS, _COLUMNS)):
        parts = np.array_split(shares, min(most, shares.shape[axis]), axis)
        shares = np.stack([part.mean(axis) for part in parts], axis)
    return ["".join(str(math.ceil(9 * share)) for share in row) for row in shares]
