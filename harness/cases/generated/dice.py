"""Seeded choices that are the same on every machine."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Dice:
    """It uses only the two streams that Python and NumPy promise never to change."""

    def __init__(self, *key: object) -> None:
        self.seed = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8])
        self._random = random.Random(self.seed)
        self._arrays: np.random.RandomState | None = None

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def between(self, low: int, high: int) -> int:
        """Both ends are possible."""
        return low + int(self._random.random() * (high - low + 1))

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return sorted(options, key=lambda _: self._random.random())

    def some_of(self, options: Sequence[T], least: int = 1) -> list[T]:
        return self.shuffled(options)[: self.between(min(least, len(options)), len(options))]

    def uniform(self, shape: Sequence[int]) -> np.ndarray:
        self._arrays = self._arrays or np.random.RandomState(self.seed % 2**32)
        return np.asarray(self._arrays.random_sample(tuple(shape)))


def in_turn(options: Sequence[T], turn: int, key: object, early: Callable[[T], bool]) -> T:
    """Gives every option once before any comes again, and on the first lap the `early` ones first."""
    lap, place = divmod(turn, len(options))
    order = Dice(key, lap).shuffled(options)
    return (order if lap else sorted(order, key=lambda option: not early(option)))[place]
