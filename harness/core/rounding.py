"""What a format needs to run a model in float64, either exactly or rounding as a correct compiler may.

A format walks its graph, holds every float in float64, and hands each op's operands and results to a
`Rounding`. docs/comparison.md says what the runs are used for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from harness.core.case import Data

# What has touched a value: the names of the float types to which it was rounded, and the four below.
Marks: TypeAlias = frozenset[str]
UNMARKED: Marks = frozenset()
STEPS = "steps"  # a quantiser or the like, at which a last bit decided between two levels
LEVELS = "levels"  # an integer that was rounded from a real number, as opposed to an index or a count
CHOICE = "choice"  # an order or a tie that the spec leaves open, and the compiled model settled otherwise
SHORTCUT = "shortcut"  # an op that the model allows to compute with less precision than its type has
ROUNDED_TYPES = ("bfloat16", "float16", "float32")  # the coarsest first

_EPSILON = float(np.finfo(np.float32).eps)
_NUDGE = 8 * _EPSILON  # more than two float32 implementations differ by, as a rule
_DITHER = 1 / 8  # of a level
_EXPONENT = np.uint64(0x7FF << 52)
_BEYOND_16_BITS = np.uint64((1 << 36) - 1)


class WideOutput(NamedTuple):
    data: Data  # floats in float64
    marks: Marks


def is_narrow(dtype: np.dtype) -> bool:
    return dtype.name in (*ROUNDED_TYPES, "complex64")


def widened(array: np.ndarray) -> np.ndarray:
    if not is_narrow(array.dtype):
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def is_inexact(marks: Marks) -> bool:
    return not marks.isdisjoint(ROUNDED_TYPES)


class Rounding:
    """One run. Draw 0 changes nothing; each other draw rounds in a seeded way of its own."""

    def __init__(self, draw: int, actual: Sequence[Data] = (), *, shortcuts: bool = False) -> None:
        self.draw, self._shortcuts = draw, shortcuts
        self.actual = actual  # the compiled model's outputs, read only for choices that the spec leaves open
        self.elements = 0  # computed so far
        self._random = np.random.default_rng(draw)

    def _uniform(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._random.random(shape, np.float32) - np.float32(0.5)

    def stored(self, values: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, Marks]:
        """An op's result, rounded up or down at random to the type that the model declares for it.

        What that type holds exactly stays as it is, so moving data adds no noise.
        """
        self.elements += values.size
        if not self.draw or not is_narrow(dtype):
            return values, Marks()
        if dtype.kind == "c":
            parts, marks = self.stored(np.stack([values.real, values.imag], -1), np.dtype(np.float32))
            return np.ascontiguousarray(parts).view(np.complex128)[..., 0], marks
        inexact = (values.astype(dtype).astype(np.float64) != values) & np.isfinite(values)
        if not inexact.any():
            return values, Marks()
        limits = ml_dtypes.finfo(dtype)
        binade = (values.view(np.uint64) & _EXPONENT).view(np.float64)
        spacing = np.maximum(binade, float(limits.tiny)) * float(limits.eps)
        moved = np.where(inexact, values + spacing * self._uniform(values.shape), values)
        return moved.astype(dtype).astype(np.float64), Marks({dtype.name})

    def shaken(self, values: np.ndarray) -> np.ndarray:
        """An operand of a sum, moved by up to a float32 ulp: terms that cancel leave that much behind."""
        if not self.draw or values.dtype != np.float64:
            return values
        return np.where(
            _is_short(values), values, values + values * (2 * _EPSILON) * self._uniform(values.shape)
        )

    def as_terms(self, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """An operand that the op weighs, rounding each product to `dtype`, before it sums them."""
        if not self.draw:
            return values
        return values + values * float(ml_dtypes.finfo(dtype).eps) * self._uniform(values.shape)

    def nudged(self, values: np.ndarray, *, even_steps: bool) -> np.ndarray:
        """The operand of a step, pushed far enough to flip whatever rounding could flip.

        Flips are too rare to be left to chance, so draw 1 pushes all elements up and draw 2 all down.
        """
        if not self.draw or not values.size:
            return values
        reach = np.abs(values)
        if even_steps:  # a small element is what is left of terms of the usual size, and has their error
            reach = np.maximum(reach, np.nan_to_num(np.median(reach), posinf=0))
        direction = {1: 1.0, 2: -1.0}.get(self.draw) or np.sign(self._uniform(values.shape))
        return np.where(_is_short(values), values, values + direction * _NUDGE * reach)

    def coarsened(self, values: np.ndarray, step: float) -> np.ndarray:
        """The operand of a shortcut, if this run takes them. `step` is a share of a row's largest value."""
        if not (self._shortcuts and values.size):
            return values
        return values + step * np.abs(values).max(-1, keepdims=True) * self._uniform(values.shape)

    def levels(self, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The integers that an op such as a resize makes of real numbers. Those near a tie go either way."""
        if self.draw:
            values = values + 2 * _DITHER * self._uniform(values.shape)
        limits = np.iinfo(dtype)
        return np.clip(np.rint(values), limits.min, limits.max).astype(dtype)


def _is_short(values: np.ndarray) -> np.ndarray:
    """A number of few digits, such as 2.5, is exact by design. How a tie is broken must still count."""
    return (values.view(np.uint64) & _BEYOND_16_BITS) == 0


# From a model's inputs to its outputs. It may raise anything, and then there is no such run.
WideFunction: TypeAlias = Callable[[Sequence[Data], Rounding], list[WideOutput]]
