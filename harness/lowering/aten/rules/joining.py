"""Joining, padding, repeating and rearranging."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.aten.conventions import at_least_1d
from harness.lowering.aten.registry import aten, prims, rule
from harness.lowering.core import layout, slicing
from harness.lowering.core.creation import arange, full, grid
from harness.lowering.core.dims import Dim, nonnegative, smax
from harness.lowering.core.dtypes import DType, int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import index_select, take
from harness.lowering.core.ordering import cumulate, search_sorted
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.scatter import scatter
from harness.lowering.core.tensor import Operand, Tensor


@rule(aten.cat.default, prims.cat)
def cat(tensors: Sequence[Tensor], dim: int, *, result: DType) -> Tensor:
    """An empty vector may stand among tensors of any rank."""
    kept = [x.to(result) for x in tensors if x.shape != (0,)]
    return slicing.concat(kept, dim) if kept else tensors[0]


@rule(aten.stack)
def stack(tensors: Sequence[Tensor], dim: int, *, result: DType) -> Tensor:
    return slicing.stack([x.to(result) for x in tensors], dim)


def _widths(rank: int, pairs: Sequence[Dim]) -> tuple[list[Dim], list[Dim]]:
    """PyTorch lists the pairs from the last axis backwards."""
    full_pairs = [*pairs, *[0] * (2 * rank - len(pairs))]
    return full_pairs[0::2][::-1], full_pairs[1::2][::-1]


@rule(aten.constant_pad_nd)
def constant_pad(x: Tensor, pairs: Sequence[Dim], value: Operand) -> Tensor:
    return slicing.pad(x, *_widths(x.rank, pairs), value)


def _origins(size: Dim, low: Dim, high: Dim, mode: str) -> Tensor:
    """Where each element of a padded axis comes from. What a negative width crops can still be repeated."""
    return slicing.fold_index(arange(nonnegative(size + low + high)) - low, size, mode)


def _padding(mode: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, pairs: Sequence[Dim]) -> Tensor:
        for axis, (low, high) in enumerate(zip(*_widths(x.rank, pairs), strict=True)):
            if (low, high) != (0, 0):
                x = index_select(x, _origins(x.shape[axis], low, high, mode), axis)
        return x

    return apply


def _padding_backward(mode: str) -> Callable[..., Tensor]:
    def apply(grad: Tensor, x: Tensor, pairs: Sequence[Dim]) -> Tensor:
        for axis, (low, high) in enumerate(zip(*_widths(x.rank, pairs), strict=True)):
            if (low, high) != (0, 0):
                rows = layout.move_axis(grad, axis, 0)
                zeros = full((x.shape[axis], *rows.shape[1:]), 0, grad.dtype)
                summed = scatter(zeros, [_origins(x.shape[axis], low, high, mode)], rows, Tensor.__add__)
                grad = layout.move_axis(summed, 0, axis)
        return grad

    return apply


for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    rule(*(getattr(aten, f"{_name}_pad{n}d") for n in (1, 2, 3)))(_padding(_mode))
    rule(*(getattr(aten, f"{_name}_pad{n}d_backward") for n in (1, 2, 3)))(_padding_backward(_mode))


@rule(aten._pad_circular)
def pad_circular(x: Tensor, pairs: Sequence[Dim]) -> Tensor:
    return slicing.pad(x, *_widths(x.rank, pairs), mode="wrap")


@rule(aten.flip, prims.rev)
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    return slicing.flip(x, dims) if x.rank else x


@rule(aten.roll)
def roll(x: Tensor, shifts: Sequence[Dim], dims: Sequence[int] | None) -> Tensor:
    if not dims or not x.rank:
        return roll(layout.flatten(at_least_1d(x)), shifts, [0]).reshape(x.shape)
    indices = grid(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        moved = indices[dim] - shift % smax(x.shape[dim], 1)
        indices[dim] = where(moved < 0, moved + x.shape[dim], moved)
    return take(x, *indices)


@rule(aten.repeat)
def repeat(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    return layout.tile(layout.unsqueeze(x, range(len(repeats) - x.rank)), repeats)


@rule(aten.repeat_interleave.Tensor)
def repeat_interleave(repeats: Tensor, *, output_size: Dim | None) -> Tensor:
    """Each index, as many times as `repeats` says."""
    repeats = repeats.to(int64)
    total = reduce_sum(repeats).item() if output_size is None else output_size
    return search_sorted(cumulate(repeats, 0), arange(nonnegative(total)), right=True)


@rule(aten.tril)
def tril(x: Tensor, diagonal: Dim) -> Tensor:
    return where(x.iota(-1) - x.iota(-2) <= diagonal, x, full((), 0, x.dtype))


@rule(aten.triu)
def triu(x: Tensor, diagonal: Dim) -> Tensor:
    return where(x.iota(-1) - x.iota(-2) >= diagonal, x, full((), 0, x.dtype))
