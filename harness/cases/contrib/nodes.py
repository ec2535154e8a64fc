"""What the tables are written in: a node with its inputs, and seeded arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Fixed:
    """An input that is stored in the model, as weights are."""

    array: np.ndarray


@dataclass(frozen=True)
class Row:
    name: str
    op: str  # of com.microsoft, unless it names a domain
    inputs: Sequence[np.ndarray | Fixed | None]
    outputs: int
    attributes: dict[str, Any]


def row(op: str, detail: str, *inputs: np.ndarray | Fixed | None, outputs: int = 1, **attributes: Any) -> Row:
    short = op.rpartition(".")[2]
    return Row(f"{short}_{detail}" if detail else short, op, inputs, outputs, attributes)


def floats(*shape: int, seed: int = 0, scale: float = 1.0) -> np.ndarray:
    return (np.random.default_rng([seed, *shape]).normal(size=shape) * scale).astype(np.float32)


def several(count: int, *shape: int) -> list[np.ndarray]:
    return [floats(*shape, seed=seed) for seed in range(count)]


def weights(*shape: int, seed: int = 0, scale: float = 0.5) -> Fixed:
    return Fixed(floats(*shape, seed=seed + 100, scale=scale))


def scales(*shape: int, size: float = 0.02) -> Fixed:
    return Fixed(np.asarray(np.random.default_rng([1, *shape]).uniform(size / 2, size, shape), np.float32))


def codes(*shape: int, dtype: type = np.uint8, seed: int = 0, limit: int = 256) -> np.ndarray:
    """Seeded integers from `limit` possible values, centred on zero for int8."""
    drawn = np.random.default_rng([seed, *shape]).integers(0, limit, shape)
    return np.asarray(drawn - (limit // 2 if dtype == np.int8 else 0), dtype)


def int32s(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def int64s(values: Any) -> np.ndarray:
    return np.array(values, np.int64)
