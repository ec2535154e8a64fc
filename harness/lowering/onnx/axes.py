"""Axes and sizes that are given as inputs, whose values and number may be open until run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeGuard

from harness.lowering.core.builder import current
from harness.lowering.core.creation import arange, full, grid, vector
from harness.lowering.core.dims import Dim, equal, is_static, less, pick, product, select
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take, unravel_index
from harness.lowering.core.layout import flatten, with_shape
from harness.lowering.core.slicing import concat, from_end
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.onnx.registry import Node


def integers(given: Tensor | Sequence[int] | None) -> list[Dim]:
    """A list that older opsets give as an attribute and newer ones as an input."""
    return given.dims() if isinstance(given, Tensor) else list(given or ())


def has_open_length(given: Tensor | None) -> TypeGuard[Tensor]:
    return given is not None and not is_static(given.size)


def filled_up(given: Tensor | None, defaults: Sequence[Dim]) -> list[Dim]:
    """`defaults`, with the elements of a list of any length in the place of the first ones."""
    if given is None:
        return list(defaults)
    length, place = given.size, arange(len(defaults))
    current().require(length <= len(defaults), f"a list has more than {len(defaults)} elements")
    joined = concat([flatten(given).to(int64), vector(defaults)])
    return take(joined, where(place < length, place, place + length)).dims()


def scalar_or(given: Tensor | None, default: Operand) -> Operand:
    """An optional input of one element. Exporters also leave one out by giving an empty tensor."""
    if given is None or given.size == 0:
        return default
    if has_open_length(given):
        return take(concat([flatten(given), full([1], default, given.dtype)]), 0)
    return given.scalar()


def checked_axis(axis: Dim, rank: int) -> Dim:
    current().require(less(axis, rank) * less(-rank - 1, axis), f"an axis is out of range for rank {rank}")
    return from_end(axis, rank)


def per_axis(
    rank: int, axes: Sequence[Dim], values: Sequence[Dim], defaults: Sequence[Dim], count: Dim | None = None
) -> list[Dim]:
    """`defaults`, with `values[i]` in the place of axis `axes[i]`; if `count` is given, for i below it."""
    result = list(defaults)
    for i, (axis, value) in enumerate(zip([checked_axis(axis, rank) for axis in axes], values, strict=True)):
        counts = 1 if count is None else less(i, count)
        result = [select(counts * equal(axis, position), value, old) for position, old in enumerate(result)]
    return result


def flags(rank: int, axes: Sequence[Dim]) -> list[Dim]:
    """For each axis, whether it is among `axes`."""
    return per_axis(rank, axes, [1] * len(axes), [0] * rank)


def open_flags(axes: Tensor, if_empty: Sequence[Dim]) -> list[Dim]:
    """`flags` for a list of open length."""
    rank = len(if_empty)
    defaults = [flag * equal(axes.size, 0) for flag in if_empty]
    return per_axis(rank, filled_up(axes, [0] * rank), [1] * rank, defaults, axes.size)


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
    x: Tensor, chosen: Sequence[Dim], rank: int, reduction: Callable[[Tensor, list[int]], Tensor]
) -> Tensor:
    """Applies `reduction(x, axes)`, which drops the axes that are flagged in `chosen`.

    They come back with size 1 if the result is to have the `rank` of `x`.
    """
    keepdims = rank == x.rank
    kept = [select(flag, 1, dim) for flag, dim in zip(chosen, x.shape, strict=True)]
    if is_static(*chosen):
        result = reduction(x, [axis for axis, flag in enumerate(chosen) if flag])
        return result.reshape(kept) if keepdims else result
    # Gather into a matrix with a row for each result: along any axis, one of the two indices is zero.
    reduced = [select(flag, dim, 1) for flag, dim in zip(chosen, x.shape, strict=True)]
    # If `x` is empty, any result that there is reduces over nothing.
    row, column = grid([product(kept), 0 if 0 in x.shape else product(reduced)])
    pairs = zip(unravel_index(row, kept), unravel_index(column, reduced), strict=True)
    result = reduction(take(x, *(a + b for a, b in pairs)).settled(), [1])
    return result.reshape(kept if keepdims else without(x.shape, chosen, rank))


def of_length(given: Tensor, length: int) -> Tensor:
    """A list whose length may be open, and must be this."""
    current().require(equal(given.size, length), f"a list of length {length} is needed")
    return with_shape(given, [length])


def sizes_from(shape: Tensor, node: Node) -> list[Dim]:
    """The input that gives the result's shape. If its length is open, the declared rank fixes it."""
    return (of_length(shape, node.declared_rank()) if has_open_length(shape) else shape).dims()
