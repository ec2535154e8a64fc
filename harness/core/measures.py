"""What a result records about the size of an error. Each is an object in a line of `results.jsonl`."""

from __future__ import annotations

import math

import msgspec


class Noise(msgspec.Struct, frozen=True):
    """Both errors behind a verdict by the rounding rule. They are absolute, and those of one output."""

    error: float  # RMS, of the compiled model
    reference_error: float  # RMS, of the reference: as it ran or with each op rounded, whichever is larger
    worst: float = 0.0  # the same two, for the worst element
    reference_worst: float = 0.0
    signal: float = 0.0  # the RMS of the output itself
    output: int = 0

    def __str__(self) -> str:
        return (
            f"RMS error {self.error:.2g} against the reference's own {self.reference_error:.2g}, "
            f"worst {self.worst:.2g} against {self.reference_worst:.2g}, in values of RMS {self.signal:.2g}"
        )


class Difference(msgspec.Struct, frozen=True):
    """The first wrong output of a mismatch. Its errors are those between finite numbers."""

    output: int
    shape: list[int]
    count: int  # of wrong elements
    max_error: float
    rms_error: float
    snr_db: float | None  # None where the signal or the error is zero
    where: str  # such as "scattered" or "at index 3 of axis 1"
    picture: list[str]  # rows of digits from 0, for a cell with nothing wrong, to 9
    noise: Noise | None = None  # if the rounding rule was asked

    def __str__(self) -> str:
        ratio = "" if self.snr_db is None else f", signal-to-noise ratio {self.snr_db:.1f} dB"
        return (
            f"{self.count} of {math.prod(self.shape)} wrong, {self.where}; "
            f"largest error {self.max_error:.3g}, RMS error {self.rms_error:.3g}{ratio}"
        ) + (f"\nmore than rounding: {self.noise}" if self.noise else "")
