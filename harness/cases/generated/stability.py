"""Whether an op's result stays put when its operands move by as much as rounding may move them."""

from __future__ import annotations

import numpy as np

from harness.cases.generated.dice import Dice

# How far a correct compiler may be off, as a share of a tensor's size, after a few ops in each type.
NOISE = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
_LARGEST, _SMALLEST = 2e3, 1e-4


def is_rounded(array: np.ndarray) -> bool:
    return array.dtype.name in NOISE


def is_moderate(array: np.ndarray) -> bool:
    """Floats that are finite, and far from overflow and from underflow in every type."""
    largest = np.abs(array.astype(np.float64)).max(initial=0)
    return bool(_SMALLEST < largest < _LARGEST or largest == 0)


def moved(array: np.ndarray, noise: float, dice: Dice) -> np.ndarray:
    """Each element by a step of its own, so that two which are nearly equal part."""
    if not (noise and array.size and is_rounded(array)):
        return array
    steps = 2 * dice.uniform(array.shape) - 1
    steps = np.copysign(0.25 + 0.75 * np.abs(steps), steps)
    return np.asarray(array.astype(np.float64) + noise * steps * _reach(array)).astype(array.dtype)


def is_steady(noise: float, before: np.ndarray, after: np.ndarray) -> bool:
    """An op that magnifies noise by much is near a pole or a step."""
    if before.shape != after.shape or not (before.size and is_rounded(before)):
        return bool(np.array_equal(before, after))
    magnified = 4 if noise > NOISE["float32"] else 25
    allowed = magnified * max(noise, NOISE[before.dtype.name] / 8) * _reach(before)
    return bool((np.abs(after.astype(np.float64) - before.astype(np.float64)) <= allowed).all())


def _reach(array: np.ndarray) -> np.ndarray:
    """A small element may be what is left of terms of the usual size, and then has their error."""
    values = array.astype(np.float64)
    return np.abs(values) + np.sqrt(np.mean(np.square(values)))
