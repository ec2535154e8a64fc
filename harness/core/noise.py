"""Whether rounding explains one output's error. docs/comparison.md states the rule and its numbers."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from harness.core.case import Data, Tolerance
from harness.core.compare import allowed_errors, is_float
from harness.core.difference import rms
from harness.core.measures import Noise
from harness.core.rounding import LEVELS, ROUNDED_TYPES, STEPS, Marks


class _Precision(NamedTuple):
    factor: float  # times the noise's RMS that an error's may be
    worst_factor: float  # likewise for the worst element
    own: float  # times the simulated noise up to which the reference's own error counts as noise
    fault: float  # the relative size of a fault that must not fit in the allowance


# Rounding each op's result is nearly all the noise of a 16-bit model, whose sums are made in float32.
# In float32 the order of a long sum adds far more than that, and differs between any two libraries.
_PRECISIONS = {
    "bfloat16": _Precision(2, 3, 2, 0.1),
    "float16": _Precision(2, 3, 2, 0.03),
    "float32": _Precision(4, 6, 32, 0.001),
    STEPS: _Precision(2, 3, 1, 0.1),
}
_LOCAL_FACTOR = 16  # times its own noise that an element may be off. A few draws give that only roughly.
_FLIPPED_SHARE = 0.25  # of the elements, which steps that no draw flipped may move by more than that
_LARGEST_FLIP = 0.25  # of the largest element: an allowance beyond this hides a wrong element
_INEXACT_TIMES, _INEXACT_SHARE = 32, 0.01  # a reference further off than both is not inexact, but disagrees
_DROWNED = 0.1  # noise over signal, from which an output is taken for what is left of a cancellation


class Verdict(Enum):
    ROUNDING = auto()
    FAULT = auto()
    INCONCLUSIVE = auto()  # within the noise, which is large enough to hide a fault
    DISPUTED = auto()  # it agrees with the float64 run, and the reference does not


class Finding(NamedTuple):
    verdict: Verdict
    noise: Noise
    unexplained: np.ndarray | None = None  # of a fault: the elements that are too far off by themselves


def _arrays(data: Data) -> list[np.ndarray]:
    return data if isinstance(data, list) else [] if data is None else [np.asarray(data)]


def _flat(data: Data) -> np.ndarray:
    wide = [x.astype(np.complex128 if "complex" in x.dtype.name else np.float64) for x in _arrays(data)]
    return np.concatenate([np.zeros(0), *(array.ravel() for array in wide)])


def signal_of(data: Data) -> float:
    """The RMS of an output's finite floats."""
    values = np.abs(_flat([array for array in _arrays(data) if is_float(array)]))
    return rms(values[np.isfinite(values)])


class Yardstick:
    """The noise in one output, as the draws so far show it. Raises ValueError if `exact` is of no use."""

    def __init__(self, actual: Data, reference: Data, exact: Data, tolerance: Tolerance | None) -> None:
        arrays = _arrays(reference)
        self._shapes, self._floats = [array.shape for array in arrays], all(map(is_float, arrays))
        self._finite = np.isfinite(_flat(reference))
        self._actual, self._reference, self._exact = map(self._numbers, (actual, reference, exact))
        self._tolerated = _flat([allowed_errors(array, tolerance) for array in arrays])[self._finite]
        self._own = np.abs(self._reference - self._exact)
        self._local, self._rms, self._marks = np.zeros(self._exact.shape), 0.0, Marks()

    def _numbers(self, data: Data) -> np.ndarray:
        if [array.shape for array in _arrays(data)] != self._shapes:
            raise ValueError("it has another shape")
        if not np.isfinite(values := _flat(data)[self._finite]).all():
            raise ValueError("it has NaN or infinity in other places")
        return values

    def add(self, drawn: Data, marks: Marks) -> None:
        """Raises ValueError for a draw that is of no use."""
        error = np.abs(self._numbers(drawn) - self._exact)
        self._local, self._rms = np.maximum(self._local, error), max(self._rms, rms(error))
        self._marks |= marks

    @property
    def _type(self) -> str:
        return next((name for name in ROUNDED_TYPES if name in self._marks), "float32")

    @property
    def _precision(self) -> _Precision:
        return _PRECISIONS[STEPS if STEPS in self._marks else self._type]

    def judge(self, *, beside: float, only_rounding: bool) -> Finding:
        """`beside` is the size of the sound outputs. `only_rounding`: the reference may not be inexact."""
        if not self._floats and LEVELS not in self._marks:
            return self._judge_exact()
        precision, own = self._precision, rms(self._own)
        sound = own <= precision.own * precision.factor * self._rms and bool(
            self._own.max(initial=0) <= precision.own * precision.worst_factor * self._local.max(initial=0)
        )
        widest = max(1.0, min(own / self._rms, precision.own)) if sound and self._rms else 1.0
        trusted = sound or (not only_rounding and self._is_merely_inexact())
        from_exact, from_reference = (np.abs(self._actual - each) for each in (self._exact, self._reference))
        best = None
        for scale in dict.fromkeys((1.0, widest)):
            for error in (from_exact, from_reference):
                if not self._fits(error, scale):
                    continue
                noise = self._noise(error, scale, with_own=error is from_exact)
                if error is from_exact and not trusted:
                    best = best or Finding(Verdict.DISPUTED, noise)
                elif self._hides_a_fault(scale, beside):
                    best = Finding(Verdict.INCONCLUSIVE, noise)
                else:
                    return Finding(Verdict.ROUNDING, noise)
        error = from_exact if trusted else from_reference
        if best is None and self._is_chaos(error, beside):
            best = Finding(Verdict.INCONCLUSIVE, self._noise(error, 1, with_own=False))
        unexplained = np.zeros_like(self._finite)
        unexplained[self._finite] = error > np.maximum(self._tolerated, self._worst_allowed(widest))
        return best or Finding(Verdict.FAULT, self._noise(error, widest, with_own=False), unexplained)

    def _is_chaos(self, error: np.ndarray, beside: float) -> bool:
        """Where the noise is as large as the output, a few draws say nothing of each element's own."""
        within = rms(error) <= self._precision.factor * self._rms and error.max() <= self._worst_allowed(1)
        return bool(within and self._rms > rms(np.abs(self._exact)) and self._hides_a_fault(1, beside))

    def _judge_exact(self) -> Finding:
        """An index or a truth value never passes. But it is no fault where rounding alone changes it."""
        error = np.abs(self._actual - self._reference)
        unstable = (self._local > 0) | (self._own > 0) & bool(self._rms)
        verdict = Verdict.INCONCLUSIVE if error.any() and unstable[error > 0].all() else Verdict.FAULT
        return Finding(verdict, self._noise(error, 1, with_own=False))

    def _is_merely_inexact(self) -> bool:
        own, exact = self._own, np.abs(self._exact)

        def within(size: float, noise: float, signal: float) -> bool:
            return size <= max(_INEXACT_TIMES * noise, _INEXACT_SHARE * signal)

        return within(rms(own), self._rms, rms(exact)) and within(own.max(), self._local.max(), exact.max())

    def _worst_allowed(self, scale: float) -> float:
        return self._precision.worst_factor * scale * float(self._local.max(initial=0))

    def _usual_noise(self) -> float:
        return float(np.median(self._local[self._local > 0])) if self._rms else 0.0

    def _fits(self, error: np.ndarray, scale: float) -> bool:
        outside = error > self._tolerated
        if not outside.any():
            return True
        factor = self._precision.factor * scale
        if rms(error) > factor * self._rms or error[outside].max() > self._worst_allowed(scale):
            return False
        # Large elements have large errors, among which a fault in the small ones would be lost.
        relative = error / np.maximum(self._local, self._usual_noise())
        strays = outside & (relative > _LOCAL_FACTOR * scale)
        if STEPS in self._marks:
            return bool(strays.mean() <= _FLIPPED_SHARE)
        return not strays.any() and rms(relative) <= factor

    def _hides_a_fault(self, scale: float, beside: float) -> bool:
        precision, exact = self._precision, np.abs(self._exact)
        allowed, signal = precision.factor * scale * self._rms, rms(exact)
        if self._floats and self._rms > _DROWNED * signal:
            # Such as a gradient that is zero in theory. It is as good as zero beside the other outputs.
            return allowed > _PRECISIONS[self._type].fault / 10 * beside
        shares = self._local[exact > 0] / exact[exact > 0]
        flip = self._worst_allowed(scale)
        if STEPS not in self._marks:
            flip = min(flip, _LOCAL_FACTOR * scale * self._usual_noise())
        return bool(
            allowed > precision.fault * signal
            or (shares.size and scale * np.median(shares) > precision.fault)
            or flip > _LARGEST_FLIP * exact.max(initial=0)
        )

    def _noise(self, error: np.ndarray, scale: float, *, with_own: bool) -> Noise:
        own = self._own if with_own else np.zeros(1)
        return Noise(
            error=rms(error),
            reference_error=max(scale * self._rms, rms(own)),
            worst=float(error.max(initial=0)),
            reference_worst=max(scale * float(self._local.max(initial=0)), float(own.max(initial=0))),
            signal=rms(np.abs(self._exact)),
        )
