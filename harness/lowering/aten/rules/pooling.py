"""Pools and their gradients. The one-dimensional ones decompose into these."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from harness.lowering.aten.registry import aten, rule
from harness.lowering.aten.window import Ints, per_axis, read_window
from harness.lowering.core import pooling
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim, Shape, smax
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take
from harness.lowering.core.sliding import Window, split_shape
from harness.lowering.core.tensor import Operand, Tensor

Function = Callable[..., Any]


def _ranked(*names: str) -> Callable[[Function], Function]:
    """Registers the 2d and 3d forms of ops. The rule gets that number first."""

    def register(function: Function) -> Function:
        for rank in (2, 3):
            rule(*(getattr(aten, name.format(rank)) for name in names))(functools.partial(function, rank))
        return function

    return register


def _divisor(shape: Shape, window: Window, x: Tensor, with_padding: bool, override: int | None) -> Operand:
    return override or pooling.window_sizes(shape, window, x.shape[-len(window) :], with_padding=with_padding)


@_ranked("avg_pool{}d")
def avg_pool(
    rank: int, x: Tensor, size: Ints, stride: Ints, padding: Ints, ceil: bool, *counting: Any
) -> Tensor:
    window = read_window(rank, size, stride, padding, ceil=ceil)
    total = pooling.sum_pool(x, window)
    return total / _divisor(total.shape, window, x, *counting)


@_ranked("avg_pool{}d_backward")
def avg_pool_backward(
    rank: int, grad: Tensor, x: Tensor, size: Ints, stride: Ints, padding: Ints, ceil: bool, *counting: Any
) -> Tensor:
    window = read_window(rank, size, stride, padding, ceil=ceil)
    shares = grad.widened() / _divisor(grad.shape, window, x, *counting)
    return pooling.sum_pool_gradient(shares, window, x.shape[-rank:])


@_ranked("max_pool{}d_with_indices")
def max_pool(rank: int, x: Tensor, *geometry: Any) -> list[Tensor]:
    """The values have a kernel of their own, which is all that stays when the indices go unused."""
    window = read_window(rank, *geometry)
    indices = pooling.max_pool_with_indices(x, window)[1]
    indices.memo["chosen from"] = (window, x.shape)
    return [pooling.max_pool(x, window), indices]


@_ranked("max_pool{}d_with_indices_backward")
def max_pool_backward(rank: int, grad: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    """PyTorch takes any indices. Only those that the same pool gave are sure to lie in their windows."""
    *geometry, indices = arguments
    window = read_window(rank, *geometry)
    if indices.memo.get("chosen from") == (window, x.shape):
        return pooling.max_pool_gradient(grad, indices, window, x.shape[-rank:])
    return pooling.selection_gradient(grad, indices, x.shape[-rank:])


@_ranked("_adaptive_avg_pool{}d")
def adaptive_avg_pool(rank: int, x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    return pooling.adaptive_average_pool(x, per_axis(sizes, rank))


@_ranked("_adaptive_avg_pool{}d_backward")
def adaptive_avg_pool_backward(rank: int, grad: Tensor, x: Tensor) -> Tensor:
    return pooling.adaptive_average_pool_gradient(grad, x.shape[-rank:])


@_ranked("adaptive_max_pool{}d")
def adaptive_max_pool(rank: int, x: Tensor, sizes: Sequence[Dim]) -> list[Tensor]:
    return pooling.adaptive_max_pool(x, per_axis(sizes, rank))


@_ranked("fractional_max_pool{}d")
def fractional_max_pool(rank: int, x: Tensor, size: Ints, totals: Ints, samples: Tensor) -> list[Tensor]:
    lead, lengths = split_shape(x, rank)
    points = grid([*lead, *totals, *size])
    plane = points[: len(lead)]
    sample: list[Tensor | int] = [0, *plane]
    positions = []
    for axis, (length, count, width) in enumerate(zip(lengths, totals, size, strict=True)):
        index, tap = points[len(lead) + axis], points[x.rank + axis]
        # The 2d op lists its samples from the last axis, and the 3d one from the first.
        shift = take(samples, *sample[-2:], 1 - axis if rank == 2 else axis).widened()
        step = as_tensor(length - width, shift.dtype) / smax(count - 1, 1)
        start = ((index + shift) * step).to(int64) - (shift * step).to(int64)
        positions.append(where(index == count - 1, length - width, start) + tap)
    return pooling.largest(x, plane, positions, as_tensor(True))


@_ranked("adaptive_max_pool{}d_backward", "fractional_max_pool{}d_backward")
def selection_backward(rank: int, grad: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    return pooling.selection_gradient(grad, arguments[-1], x.shape[-rank:])


@rule(aten.max_unpool2d, aten.max_unpool3d)
def max_unpool(x: Tensor, indices: Tensor, lengths: Sequence[Dim], *_geometry: Ints) -> Tensor:
    return pooling.unpool(x, indices, lengths)
