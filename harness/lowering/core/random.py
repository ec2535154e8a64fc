"""Random tensors. An element is a hash of its position and of a key, so there is no generator state.

Every draw in a model has a key of its own, which also changes with each step of the loops around it. A
compiled module is still a pure function: it gives the same numbers at every call.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence

import ml_dtypes

from harness.lowering.core.builder import current
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import DType, float32, float64, int32, int64, uint64
from harness.lowering.core.elementwise import make_complex, maximum, remainder, rounded, where
from harness.lowering.core.floats import is_finite
from harness.lowering.core.functions import exp, floor, log, sqrt
from harness.lowering.core.indexing import ravel_index
from harness.lowering.core.ordering import argsort, cumulate, search_sorted
from harness.lowering.core.reduction import reduce_max
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.core.trigonometry import sin_cos_of_turns

Seed = float | None  # draws with one seed give the same numbers, wherever they are in the model

_STRIDE = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_MANY_EVENTS = 10_000  # from here on, a count is drawn from the normal distribution that it is close to


def _next(word: Tensor) -> Tensor:
    """SplitMix64, of Steele, Lea and Flood: a step of the counter, and a bijection that scrambles it."""
    word += _STRIDE
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * 0x94D049BB133111EB
    return word ^ word >> 31


def bits(shape: Sequence[Dim], seed: Seed = None) -> Tensor:
    """64 random bits for each element."""
    builder = current()
    name = f"draw {next(builder.draws)}" if seed is None else f"seed {float(seed)}"
    key = as_tensor(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"), uint64)
    for steps_taken in builder.loops:
        key = _next(key + as_tensor(steps_taken(), uint64))
    return _next(key + ravel_index(grid(shape), shape).to(uint64) * _STRIDE)


def _fraction(word: Tensor, dtype: DType) -> Tensor:
    """Turns random bits into a float in [0, 1), with so few digits that it cannot round up to 1."""
    digits = int(ml_dtypes.finfo(dtype.numpy).nmant) + 1
    return (word >> 64 - digits).to(int64 if digits > 31 else int32).to(dtype.compute) * 2.0**-digits


def _exponential(word: Tensor, dtype: DType) -> Tensor:
    """Turns random bits into an exponential value: above 0, with a tail that reaches 37 in any type."""
    fraction = (word >> 11 | 1).to(int64).to(dtype.compute) * 2.0**-53
    return maximum(-log(fraction), 2.0**-53)


def _normal(word: Tensor, dtype: DType) -> Tensor:
    """Turns random bits into a standard normal value, by Box and Muller's method."""
    other = _next(word)
    sine, _ = sin_cos_of_turns(other.to(int32), (_fraction(other, dtype.compute) - 0.5) * (math.pi / 2))
    return sqrt(2 * _exponential(word, dtype)) * sine


def uniform(
    shape: Sequence[Dim], dtype: DType, low: Operand = 0.0, high: Operand = 1.0, seed: Seed = None
) -> Tensor:
    """Uniform random floats in [low, high)."""
    if dtype.is_complex:
        return make_complex(*(uniform(shape, dtype.real, low, high) for _ in range(2)))
    low, high = as_tensor(low, dtype.compute), as_tensor(high, dtype.compute)
    value = (_fraction(bits(shape, seed), dtype) * (high - low) + low).to(dtype)
    return where(value == high.to(dtype), low.to(dtype), value)


def normal(shape: Sequence[Dim], dtype: DType, seed: Seed = None) -> Tensor:
    """Normal random floats with mean 0 and variance 1."""
    if dtype.is_complex:
        return make_complex(*(normal(shape, dtype.real) * math.sqrt(0.5) for _ in range(2)))
    return rounded(_normal(bits(shape, seed), dtype), dtype)


def exponential(shape: Sequence[Dim], dtype: DType) -> Tensor:
    """Exponential random floats with mean 1."""
    return rounded(_exponential(bits(shape), dtype), dtype)


def bernoulli(shape: Sequence[Dim], chance: Operand, seed: Seed = None) -> Tensor:
    return _fraction(bits(shape, seed), float32) < as_tensor(chance, float32).expand(shape)


def dropout(x: Tensor, ratio: Operand, seed: Seed = None) -> tuple[Tensor, Tensor]:
    """`x` with that share of its elements zeroed and the rest scaled up, and the mask of those kept."""
    chance = 1 - as_tensor(ratio, x.dtype.compute.real)
    kept = bernoulli(x.shape, chance, seed)
    return rounded(x * where(kept, 1 / chance, 0), x.dtype), kept


def integers(shape: Sequence[Dim], low: Operand, high: Operand) -> Tensor:
    """Uniform random int64 values in [low, high)."""
    start = as_tensor(low, int64)
    return remainder(bits(shape), (as_tensor(high, int64) - start).to(uint64)).to(int64) + start


def permutation(size: Dim) -> Tensor:
    return argsort(bits([size]))


def choose(weights: Tensor, count: Dim, seed: Seed = None) -> Tensor:
    """`count` indices into the last axis, each as likely as its weight."""
    # Sums of integers are exact, so a weight of zero gets no room at all.
    shares = weights.widened() / reduce_max(weights.widened(), -1, keepdims=True) * 2.0**36
    bounds = cumulate(shares.to(int64), -1)
    draws = remainder(bits((*weights.shape[:-1], count), seed), bounds[..., -1:].to(uint64))
    return search_sorted(bounds, draws.to(int64), right=True)


def choose_distinct(weights: Tensor, count: Dim) -> Tensor:
    """Draws `count` indices without replacement, by an exponential race with the weights as rates."""
    return argsort(exponential(weights.shape, weights.dtype.compute) / weights)[..., :count]


def gamma(alpha: Tensor) -> Tensor:
    """Gamma-distributed values.

    By Marsaglia and Tsang's rejection method, for a shape raised to 1 or more and then scaled back.
    """
    dtype, word = alpha.dtype.compute, bits(alpha.shape)
    centre = where(alpha < 1, alpha.widened() + 1, alpha) - 1 / 3

    def attempt(word: Tensor, _cube: Tensor, _accepted: Tensor) -> list[Tensor]:
        z, last = _normal(word, dtype), _next(_next(word))
        root = 1 + z / sqrt(9 * centre)
        cube = root * root * root
        bound = z * z / 2 + centre * (1 - cube + log(cube))
        return [_next(last), cube, (root > 0) & (-_exponential(last, dtype) < bound)]

    state = [_next(word), as_tensor(1, dtype), ~(is_finite(alpha) & (alpha >= 0))]
    _, cube, _ = iterate(alpha.shape, state, lambda _word, _cube, accepted: ~accepted, attempt)
    return centre * cube * where(alpha < 1, exp(-_exponential(word, dtype) / alpha), 1)


def poisson(rate: Tensor) -> Tensor:
    """Poisson-distributed values, counted as the exponential waits that fit into `rate`."""
    rate, word = rate.to(float64), bits(rate.shape)
    few = rate < _MANY_EVENTS
    *_, count = iterate(
        rate.shape,
        [word, where(few, rate, 0), -1],
        lambda _word, left, _count: left >= 0,
        lambda word, left, count: [_next(word), left - _exponential(word, float64), count + 1],
    )
    return where(few, count, floor(rate + sqrt(rate) * _normal(word, float64) + 0.5))
