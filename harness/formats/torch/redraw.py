"""Other inputs for a case that has only one example, near enough to it to be valid too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np


def variations(
    inputs: Sequence[np.ndarray], seed: int = 0, *, floats_only: bool = False
) -> Iterator[list[np.ndarray]]:
    """Candidates, from the boldest to the most careful, for the reference to accept or reject."""
    generator = np.random.default_rng(seed)
    scaled = [_scale_each(x, generator) if _is_float(x) else x for x in inputs]
    if not floats_only:
        yield [x if _is_float(x) else _nudge(_rotate(x)) for x in scaled]
        yield [x if _is_float(x) else _rotate(x) for x in scaled]
    yield scaled
    yield [np.asarray(x * 0.75, x.dtype) if _is_float(x) else x for x in inputs]


def _is_float(x: np.ndarray) -> bool:
    return "float" in x.dtype.name or "complex" in x.dtype.name


def _is_sorted(x: np.ndarray) -> bool:
    return x.ndim > 0 and x.shape[-1] > 1 and x.dtype.kind != "c" and bool(np.all(x[..., :-1] <= x[..., 1:]))


def _scale_each(x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Scales each element at random, keeping signs, zeros, infinities, upper bounds, order and symmetry."""
    factors = generator.uniform(0.6, 1.0, x.shape)
    if x.ndim >= 2 and np.array_equal(x, np.swapaxes(x, -1, -2).conj()):
        factors = (factors + np.swapaxes(factors, -1, -2)) / 2
    with np.errstate(invalid="ignore"):
        scaled = np.asarray(x * factors).astype(x.dtype)
    return np.sort(scaled, axis=-1) if _is_sorted(x) else scaled


def _rotate(x: np.ndarray) -> np.ndarray:
    """Rolls integers along the last axis, so indices stay valid. Sorted ones may be offsets, and are kept."""
    return x if x.ndim == 0 or (_is_sorted(x) and x.dtype.kind != "b") else np.roll(x, 1, axis=-1)


def _nudge(x: np.ndarray) -> np.ndarray:
    """Flips a single flag, or moves a single integer one step towards zero without reaching it."""
    if x.size != 1:
        return x
    return np.asarray(~x if x.dtype.kind == "b" else np.where(abs(x) > 1, x - np.sign(x), x), x.dtype)
