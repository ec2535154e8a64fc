"""Values for generated tensors, inside the range on which an op is well behaved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.cases.generated.dice import Dice
from harness.core.dtypes import BY_NAME

_WORDS = np.array(["", "a", "b", "Ab", "tensor", "two words", "naïve", "a b c", "日本\t語", "a😀"], object)


class Domain(NamedTuple):
    low: float = -3.0
    high: float = 3.0
    gap: float = 0.0  # no value lies nearer to zero
    whole_range: bool = False  # integers may be any that their type holds, as the op cannot overflow

    def holds(self, array: np.ndarray) -> bool:
        """Whether a value that was computed may stand in for one that is drawn."""
        if self.whole_range or not array.size:
            return True
        values, slack = as_real(array), 4 if self.low == -self.high and self.high >= 3 else 1
        inside = self.low * slack <= values.min() and values.max() <= self.high * slack
        return bool(inside and np.abs(values).min() >= self.gap)


USUAL = Domain()
ANY = Domain(whole_range=True)
POSITIVE = Domain(0.25, 4)
NON_ZERO = Domain(gap=0.25)
UNIT = Domain(-0.9, 0.9)
WEIGHTS = Domain(-1, 1)


def name_of(array: np.ndarray) -> str:
    return "string" if array.dtype.kind in "OSU" else array.dtype.name


def kind_of(name: str) -> str:
    return BY_NAME[name].kind if name in BY_NAME else "string"


def as_real(array: np.ndarray) -> np.ndarray:
    return (array.real if array.dtype.kind == "c" else array).astype(np.float64)


def draw(dice: Dice, name: str, shape: Sequence[int], domain: Domain = USUAL) -> np.ndarray:
    uniform = dice.uniform(shape)
    if name == "string":
        return _WORDS[(uniform.ravel() * len(_WORDS)).astype(int)].reshape(shape)
    dtype = BY_NAME[name]
    if dtype.kind == "bool":
        return np.asarray(uniform < 0.5)
    if dtype.is_complex:
        return np.asarray(_reals(uniform, domain) + 1j * _reals(dice.uniform(shape), domain), dtype.numpy)
    if dtype.is_float:
        values = _reals(uniform, POSITIVE if name == "float8_e8m0fnu" else domain)
        return np.asarray(values).astype(np.float32 if dtype.bits < 32 else dtype.numpy).astype(dtype.numpy)
    least, most = dtype.limits
    if domain.whole_range and dice.chance(0.5):
        # Half are large, so that a sign or a high word that is lost shows.
        bits = (uniform * 2**32).astype(np.uint64) * np.uint64(2**32 + 1) >> np.uint64(64 - dtype.bits)
        large = bits.astype(np.int64) + least if least else bits
        small = (uniform * min(5, most + 1)).astype(large.dtype)
        return np.where(dice.uniform(shape) < 0.5, large, small).astype(dtype.numpy)
    wider = 3 if domain.low == -domain.high else 1
    low, high = max(least, math.ceil(domain.low * wider)), min(most, math.floor(domain.high * wider))
    values = np.floor(low + uniform * (high - low + 1)).astype(np.int64)
    return np.where((values == 0) & (domain.gap > 0), high, values).astype(dtype.numpy)


def _reals(uniform: np.ndarray, domain: Domain) -> np.ndarray:
    values = domain.low + uniform * (domain.high - domain.low)
    return np.where(np.abs(values) < domain.gap, values + np.copysign(domain.gap, values), values)


def typed(data: object, name: str) -> np.ndarray:
    return np.array(data, object) if name == "string" else np.asarray(data).astype(BY_NAME[name].numpy)
