"""Seeded values for the inputs that a manifest describes."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from harness.cases.models.manifest import InputSpec
from harness.core.errors import LoadError


def draw(
    name: str,
    spec: InputSpec,
    shape: tuple[int, ...],
    dtype: np.dtype,
    sizes: Mapping[str, int],
    seed: tuple[int, ...],
) -> np.ndarray:
    """Generates one input. Its name is part of the seed, so adding an input does not change the others."""
    rng = np.random.default_rng([*seed, *name.encode()])
    if spec.mask:
        return _mask(shape, rng).astype(dtype)
    if spec.value is not None:
        return _constant(name, spec.value, shape, dtype, sizes)
    if dtype.kind not in "iub":
        values = rng.uniform(*spec.range, shape) if spec.range else rng.standard_normal(shape)
        return np.asarray(values).astype(dtype)
    if spec.range is None:
        raise LoadError(f"the manifest's input '{name}' is {dtype}, so it needs a range, a value or mask")
    low, high = map(math.ceil, spec.range)
    return np.asarray(rng.integers(low, high, shape)).astype(dtype)


def _mask(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """An attention mask as a tokenizer makes it: one row is full, and the others are padded."""
    if math.prod(shape) <= 1 or shape[-1] == 1:
        return np.ones(shape, bool)
    lengths = rng.integers((shape[-1] + 1) // 2, shape[-1], (*shape[:-1], 1))
    lengths.flat[0] = shape[-1]
    return np.arange(shape[-1]) < lengths


def _constant(
    name: str, value: object, shape: tuple[int, ...], dtype: np.dtype, sizes: Mapping[str, int]
) -> np.ndarray:
    if isinstance(value, str):
        if value not in sizes:
            raise LoadError(f"the manifest's input '{name}' has the value of '{value}', which is no size")
        value = sizes[value]
    try:
        return np.broadcast_to(np.asarray(value, dtype), shape).copy()
    except (ValueError, TypeError, OverflowError):
        raise LoadError(
            f"the manifest's input '{name}' is {dtype} of shape {list(shape)}, which {value!r} does not fit"
        ) from None
