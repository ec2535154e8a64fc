"""Axes that are given as inputs, and so may be known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.core.builder import current
from harness.lowering.core.creation import grid
from harness.lowering.core.dims import Dim, equal, is_static, less, pick, product, select
from harness.lowering.core.indexing import take, unravel_index
from harness.lowering.core.layout import with_shape
from harness.lowering.core.slicing import from_end
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.registry import Node


def integers(given: Tensor | Sequence[int] | None) -> list[Dim]:
    """A list that older opsets give as an attribute and newer ones as an input."""
    return given.dims() if isinstance(given, Tensor) else list(given or ())


def checked_axis(axis: Dim, rank: int) -> Dim:
    current().require(less(axis, rank) * less(-rank - 1, axis), f"an axis is out of range for rank {rank}")
    return from_end(axis, rank)


def per_axis(rank: int, axes: Sequence[Dim], values: Sequence[Dim], defaults: Sequence[Dim]) -> list[Dim]:
    """`defaults`, with `values[i]` in the place of axis `axes[i]`."""
    result = list(defaults)
    for axis, value in zip([checked_axis(axis, rank) for axis in axes], values, strict=True):
        result = [select(equal(axis, position), value, old) for position, old in enumerate(result)]
    return result


def flags(rank: int, axes: Sequence[Dim]) -> list[Dim]:
    """For each axis, whether it is among `axes`."""
    return per_axis(rank, axes, [1] * len(axes), [0] * rank)


def without(sizes: Sequence[Dim], dropped: Sequence[Dim], rank: int) -> list[Dim]:
    """The `rank` sizes whose flag in `dropped` is not set."""
    current().require(
        equal(sum(dropped), len(sizes) - rank), f"the axes do not leave a result of rank {rank}"
    )
    result: list[Dim] = [1] * rank
    place: Dim = 0
    for size, gone in zip(sizes, dropped, strict=True):
        result = [select((1 - gone) * equal(place, axis), size, old) for axis, old in enumerate(result)]
        place += 1 - gone
    return result


def along_axis(x: Tensor, axis: Dim, function: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Applies `function(x, axis)`, which may change the size of that axis and no other."""
    axis = checked_axis(axis, x.rank)
    if isinstance(axis, int):
        return function(x, axis)
    before = product(select(less(a, axis), dim, 1) for a, dim in enumerate(x.shape))
    after = product(select(less(axis, a), dim, 1) for a, dim in enumerate(x.shape))
    size = pick(axis, x.shape)
    result = function(x.reshape((before, size, after)), 1)
    if result.shape[1] == size:
        return result.reshape(x.shape)
    return result.reshape(select(equal(a, axis), result.shape[1], dim) for a, dim in enumerate(x.shape))


def over_axes(
    x: Tensor, axes: Sequence[Dim], keepdims: bool, reduction: Callable[[Tensor, list[int]], Tensor]
) -> Tensor:
    """Applies `reduction(x, axes)`, which drops the axes."""
    chosen = flags(x.rank, axes)
    kept = [select(flag, 1, dim) for flag, dim in zip(chosen, x.shape, strict=True)]
    if is_static(*chosen):
        result = reduction(x, [axis for axis, flag in enumerate(chosen) if flag])
        return result.reshape(kept) if keepdims else result
    # Gather into a matrix with a row for each result: along any axis, one of the two indices is zero.
    reduced = [select(flag, dim, 1) for flag, dim in zip(chosen, x.shape, strict=True)]
    row, column = grid([product(kept), product(reduced)])
    pairs = zip(unravel_index(row, kept), unravel_index(column, reduced), strict=True)
    result = reduction(take(x, *(a + b for a, b in pairs)).settled(), [1])
    return result.reshape(kept if keepdims else without(x.shape, chosen, x.rank - len(axes)))


def sizes_from(shape: Tensor, node: Node) -> list[Dim]:
    """The input that gives the result's shape. If its length is open, the declared rank fixes it."""
    if is_static(*shape.shape):
        return shape.dims()
    rank = node.declared_rank()
    current().require(equal(shape.size, rank), f"a shape of length {rank} is needed")
    return with_shape(shape, [rank]).dims()
