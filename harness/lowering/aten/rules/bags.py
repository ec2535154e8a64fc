"""Bags of embeddings, and their gradients."""

from __future__ import annotations

import functools

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.control import iterate, together
from harness.lowering.core.creation import arange, full, grid
from harness.lowering.core.dims import Dim, nonnegative
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import add, maximum, where
from harness.lowering.core.functions import power
from harness.lowering.core.indexing import index_select, take, wrap_negative
from harness.lowering.core.layout import flatten
from harness.lowering.core.ordering import search_sorted
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.scatter import scatter, scatter_along
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Refuse

_SUM, _MEAN, _MAX = range(3)


def _owners(indices: Tensor, offsets: Tensor) -> Tensor:
    """The bag of each index."""
    return (search_sorted(offsets.to(int64), arange(indices.shape[0]), right=True) - 1).settled()


def _counts(size: Dim, positions: Tensor) -> Tensor:
    return scatter(full([size], 0, int64), [positions], full(positions.shape, 1, int64), add)


def _bags(
    for_backward: bool,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _by_frequency: bool,
    mode: int,
    _sparse: bool,
    factors: Tensor | None,
    last_offset: bool,
    padding: int,
) -> list[Tensor | None]:
    """The result; and if the mode needs them, each index's bag, the bags' sizes and the maxima's rows."""
    count = nonnegative(offsets.shape[0] - last_offset)
    bag, column = grid([count, weight.shape[1]])
    stop = where(bag + 1 < offsets.shape[0], take(offsets, bag + 1), indices.shape[0])

    def gather(position: Tensor, size: Tensor, total: Tensor, source: Tensor) -> list[Tensor]:
        row = take(indices, position).to(int64)
        value, counts = take(weight, row, column).widened(), row != padding
        if mode == _MAX:
            wins = counts & ((size == 0) | (value > total))
            return [position + 1, size + counts, where(wins, value, total), where(wins, row, source)]
        value = value if factors is None else value * take(factors, position)
        return [position + 1, size + counts, where(counts, total + value, total), source]

    start: list[Operand] = [take(offsets, bag).to(int64), 0, full((), 0, weight.dtype.compute), 0]
    _, size, total, source = iterate(bag.shape, start, lambda position, *_: position < stop, gather)
    if mode == _SUM:
        return [total, None, None, None]
    y, size, source = together(total / maximum(size, 1) if mode == _MEAN else total, size, source)
    line = arange(count if for_backward else offsets.shape[0])
    sizes = where(line < count, take(size, line, 0), 0)
    return [y, _owners(indices, offsets), sizes, source if mode == _MAX else None]


rule(aten._embedding_bag)(functools.partial(_bags, True))
rule(aten._embedding_bag_forward_only)(functools.partial(_bags, False))


@rule(aten._embedding_bag_backward)
def bags_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _owners_if_kept: Tensor,
    sizes: Tensor,
    maxima: Tensor,
    rows: Dim,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    factors: Tensor | None,
    padding: int,
) -> Tensor:
    if sparse:
        raise Refuse("sparse gradients are not supported")
    zeros = full([rows, grad.shape[1]], 0, grad.dtype)
    if mode == _MAX:
        return scatter_along(zeros, where(take(sizes, maxima.iota(0)) > 0, maxima, -1), grad, 0, add)
    owner = _owners(indices, offsets)
    shares = index_select(grad, owner, 0)
    shares = shares / maximum(take(sizes, owner), 1)[:, None] if mode == _MEAN else shares
    shares = shares if factors is None else shares * factors[:, None]
    shares = shares / take(_counts(rows, indices), indices)[:, None] if by_frequency else shares
    return scatter(zeros, [where((indices == padding) | (owner >= grad.shape[0]), -1, indices)], shares, add)


@rule(aten._embedding_bag_per_sample_weights_backward)
def factors_backward(
    grad: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, _kept: Tensor, _mode: int, padding: int
) -> Tensor:
    products = index_select(grad, _owners(indices, offsets), 0) * index_select(weight, indices, 0)
    return where(indices == padding, 0, reduce_sum(products, 1))


@rule(aten.embedding_renorm)
def renormalize(weight: Tensor, indices: Tensor, limit: float, p: float) -> Tensor:
    used = _counts(weight.shape[0], wrap_negative(flatten(indices), weight.shape[0])) > 0
    size = abs(weight.widened())
    norm = reduce_max(size, 1) if p == float("inf") else power(reduce_sum(power(size, p), 1), 1 / p)
    return weight * where(used & (norm > limit), limit / (norm + 1e-7), 1)[:, None]
