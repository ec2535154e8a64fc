"""Tensors from sizes and numbers, and numbers from tensors. Uninitialised memory holds zeros."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from harness.lowering.aten.registry import aten, decomposition, prims, rule
from harness.lowering.core.builder import current
from harness.lowering.core.creation import arange, as_tensor, full, grid
from harness.lowering.core.dims import Dim, Sym, ceildiv, equal, nonnegative, select, smax
from harness.lowering.core.dtypes import DType, bool_, float64, int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import ceil, cos
from harness.lowering.core.tensor import Operand, Tensor


@rule(aten.empty, aten.empty_strided, aten.empty_permuted, aten.empty_like, aten.new_empty)
@rule(aten.new_empty_strided, prims.empty_strided, prims.empty_permuted)
@rule(aten._new_zeros_with_same_feature_meta)
@rule(aten.zeros, aten.zeros_like, aten.new_zeros, aten._efficientzerotensor, aten.zero)
def zeros(*_: Any) -> None:
    return None


@rule(aten.full)
def full_(shape: Sequence[Dim], value: Operand, *, result: DType) -> Tensor:
    return full(map(nonnegative, shape), value, result)


@rule(aten.full_like, aten.fill)
def full_like(x: Tensor, value: Operand, *, result: DType) -> Tensor:
    return full(x.shape, value, result)


rule(aten.new_full)(lambda _, shape, value, *, result: full_(shape, value, result=result))
rule(aten.ones)(lambda shape, *, result: full_(shape, 1, result=result))
rule(aten.new_ones)(lambda _, shape, *, result: full_(shape, 1, result=result))
rule(aten.ones_like)(lambda x, *, result: full(x.shape, 1, result))
rule(aten.scalar_tensor, prims.scalar_tensor)(lambda value, *, result: as_tensor(value, result))


@rule(aten.arange.start_step, aten.arange.start)
def arange_from(start: Any, end: Any, step: Any = 1, *, result: DType) -> Tensor:
    if all(isinstance(x, int | Sym) for x in (start, end, step)):
        count = ceildiv(smax(select(step < 0, start - end, end - start), 0), abs(step))
        return arange(nonnegative(count)) * step + start
    start, end, step = (as_tensor(x, int64 if result == int64 else float64) for x in (start, end, step))
    count = ceil((end - start).to(float64) / step).to(int64).item()
    wide = float64 if result.is_float else int64
    return arange(nonnegative(count)).to(wide) * step.to(wide) + start.to(wide)


rule(aten.arange.default)(lambda end, *, result: arange_from(0, end, result=result))


@rule(aten.range)
def closed_range(start: Operand, end: Operand, step: Operand = 1, *, result: DType) -> Tensor:
    wide = float64 if result.is_float else int64
    start, end, step = (as_tensor(x, wide) for x in (start, end, step))
    return arange(nonnegative(((end - start) / step).to(int64).item() + 1)).to(wide) * step + start


@rule(prims.iota)
def iota(length: Dim, *, start: Dim, step: Dim) -> Tensor:
    return arange(length) * step + start


@rule(aten.linspace)
def linspace(start: Operand, end: Operand, steps: Dim, *, result: DType) -> Tensor:
    """From the nearer end, so that both ends are exact."""
    wide = float64 if result.is_integer else result.compute
    start, end = (as_tensor(x, result if result.is_integer else wide).to(wide) for x in (start, end))
    index, step = arange(steps), (end - start) / smax(steps - 1, 1)
    return where(index < smax(steps // 2, 1), start + step * index, end - step * (steps - 1 - index))


@rule(aten.eye)
def eye(n: Dim, m: Dim | None = None) -> Tensor:
    row, column = grid([n, n if m is None else m])
    return row == column


def _window(shape: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`shape` takes the position in the window, from 0 to 1."""

    def apply(length: Dim, periodic: bool = True, *options: float, result: DType) -> Tensor:
        position = arange(length).to(result.compute) / smax(length if periodic else length - 1, 1)
        return where(equal(length, 1), 1, shape(position, *options))

    return apply


def _raised_cosine(t: Tensor, alpha: float = 0.54, beta: float = 0.46) -> Tensor:
    return alpha - beta * cos(2 * math.pi * t)


rule(aten.hamming_window)(_window(_raised_cosine))
rule(aten.hann_window)(_window(lambda t: _raised_cosine(t, 0.5, 0.5)))
rule(aten.blackman_window)(_window(lambda t: _raised_cosine(t, 0.42, 0.5) + 0.08 * cos(4 * math.pi * t)))
rule(aten.bartlett_window)(_window(lambda t: 1 - abs(2 * t - 1)))


@decomposition(aten.kaiser_window)
def kaiser_window(length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> torch.Tensor:
    return torch.signal.windows.kaiser(length, beta=beta, sym=not periodic, dtype=options.get("dtype"))


@rule(aten._local_scalar_dense, aten.item, prims.item)
def item(x: Tensor) -> Tensor:
    return x


@rule(aten._assert_async)
def assert_true(x: Tensor, message: str = "an assertion of the program fails") -> None:
    current().require(x.to(bool_).item(), message)


@rule(aten._print, aten._make_dep_token, aten._functional_sym_constrain_range_for_size)
def no_effect(*_: Any) -> None:
    return None
