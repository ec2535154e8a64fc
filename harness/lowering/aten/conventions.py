"""PyTorch's conventions for axes and types, which many rules share."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from harness.lowering.core import dtypes
from harness.lowering.core.creation import as_tensor, natural_dtype
from harness.lowering.core.dtypes import DType
from harness.lowering.core.tensor import Operand, Tensor

_CATEGORY = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}


def reduced_axes(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    """The axes that a `dim` argument reduces.

    None and an empty list mean all axes. A 0-d tensor accepts axis 0, and has none.
    """
    axes = [dim] if isinstance(dim, int) else dim
    return list(map(x.axis, axes)) if axes and x.rank else list(range(x.rank))


def at_least_1d(x: Tensor) -> Tensor:
    return x if x.rank else x[None]


def ranked_like(y: Tensor, x: Tensor) -> Tensor:
    """Gives the result of an op on `at_least_1d(x)` the rank that it would have had on `x`."""
    return y if x.rank else y.scalar()


def common_dtype(*operands: Operand) -> DType:
    """The type to which PyTorch promotes these operands.

    Tensors with axes decide. 0-d tensors, and then numbers, count only if they are of a higher kind.
    """
    tiers: list[list[DType]] = [[], [], []]
    for x in operands:
        tiers[2 if not isinstance(x, Tensor) else 0 if x.rank else 1].append(natural_dtype(x))
    dtype, *lower = (functools.reduce(dtypes.promote, tier) for tier in tiers if tier)
    for other in lower:
        if _CATEGORY[other.kind] > _CATEGORY[dtype.kind]:
            dtype = dtypes.complex_of(dtype) if other.is_complex and dtype.is_float else other
    return dtype


def in_common_dtype(*operands: Operand) -> list[Tensor]:
    dtype = common_dtype(*operands)
    return [as_tensor(x, dtype) for x in operands]
