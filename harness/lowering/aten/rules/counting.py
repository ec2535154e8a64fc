"""Distinct values and histograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.lowering.aten.registry import aten, rule
from harness.lowering.aten.rules.creation import linspace
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import arange, as_tensor, full
from harness.lowering.core.dims import Dim, nonnegative, product, smax
from harness.lowering.core.dtypes import DType, bool_, int32, int64
from harness.lowering.core.elementwise import add, maximum, minimum, where
from harness.lowering.core.indexing import index_select, ravel_index, take
from harness.lowering.core.layout import along, flatten, move_axis
from harness.lowering.core.ordering import (
    argsort,
    cumulate,
    precedes,
    search_sorted,
    sort_order,
    true_positions,
)
from harness.lowering.core.reduction import reduce_max, reduce_min, reduce_sum
from harness.lowering.core.scatter import scatter
from harness.lowering.core.tensor import Tensor


def _rows(x: Tensor, dim: int | None) -> Tensor:
    """A row for each of the things that are told apart."""
    x = x.to(int32) if x.dtype == bool_ else x.widened()
    return (flatten(x)[:, None] if dim is None else flatten(move_axis(x, dim, 0), 1)).settled()


def _row_order(rows: Tensor) -> Tensor:
    if rows.shape[1] == 1:
        return argsort(rows[:, 0])

    def before(i: Tensor, j: Tensor) -> Tensor:
        def agrees(column: Tensor) -> Tensor:
            return (column < rows.shape[1] - 1) & (take(rows, i, column) == take(rows, j, column))

        [column] = iterate(i.shape, [0], agrees, lambda column: [column + 1])
        return precedes(take(rows, i, column), take(rows, j, column))

    return sort_order(arange(rows.shape[0]), 0, before)


def _distinct(x: Tensor, dim: int | None, inverse: bool, counts: bool, *, sort: bool) -> list[Tensor | None]:
    """The runs of equal items, after sorting them if asked: their values, each item's run, their lengths."""
    rows = _rows(x, dim)
    position = arange(rows.shape[0])
    order = _row_order(rows) if sort else position
    differs = index_select(rows, order, 0) != index_select(rows, take(order, position - 1), 0)
    fresh = (reduce_max(differs, 1) | (position == 0)).settled()
    starts = true_positions(fresh)
    values = index_select(flatten(x) if dim is None else x, take(order, starts), dim or 0)
    results: list[Tensor | None] = [values, None, None]
    if inverse:
        runs = cumulate(fresh.to(int64), 0) - 1
        runs = scatter(runs, [order], runs) if sort else runs
        results[1] = runs.reshape(x.shape) if dim is None else runs
    if counts:
        following = starts.iota(0) + 1
        results[2] = where(following < starts.shape[0], take(starts, following), rows.shape[0]) - starts
    return results


@rule(aten._unique2)
def unique(x: Tensor, _sorted: bool, inverse: bool, counts: bool) -> list[Tensor | None]:
    return _distinct(x, None, inverse, counts, sort=True)


rule(aten._unique)(lambda x, _sorted, inverse: _distinct(x, None, inverse, False, sort=True)[:2])
rule(aten.unique_dim)(lambda x, dim, *_: _distinct(x, dim, True, True, sort=True))
rule(aten.unique_dim_consecutive)(lambda x, dim, *_: _distinct(x, dim, True, True, sort=False))


@rule(aten.unique_consecutive)
def unique_consecutive(x: Tensor, inverse: bool, counts: bool, dim: int | None) -> list[Tensor | None]:
    by_rows = dim is not None  # then there are all three results, asked for or not
    return _distinct(x, dim, inverse or by_rows, counts or by_rows, sort=False)


def _tally(bins: Tensor, count: Dim, weights: Tensor | None, dtype: DType) -> Tensor:
    """A bin out of range counts for nothing."""
    amounts = as_tensor(1, dtype) if weights is None else flatten(weights).to(dtype)
    return scatter(full([count], 0, dtype), [flatten(bins)], amounts, add)


@rule(aten.bincount)
def bincount(x: Tensor, weights: Tensor | None, least: Dim, *, result: DType) -> Tensor:
    x = x.to(int64)
    return _tally(x, nonnegative(smax(maximum(reduce_max(x), -1).item() + 1, least)), weights, result)


def _span(x: Tensor, given: Sequence[Any] | None, margin: float) -> tuple[Tensor, Tensor]:
    """The outer edges of the bins: those given, else the data's, moved apart if they coincide."""
    if given is None and x.size != 0:
        low, high = reduce_min(x), reduce_max(x)
    else:
        low, high = (as_tensor(edge, x.dtype) for edge in given or (0, 1))
    return where(low == high, low - margin, low), where(low == high, high + margin, high)


@rule(aten.histc)
def histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    wide = x.widened()
    start, end = _span(wide, (low, high) if low != high or x.size == 0 else None, 1)
    chosen = minimum(((wide - start) * bins / (end - start)).to(int64), bins - 1)
    return _tally(where((wide >= start) & (wide <= end), chosen, -1), bins, None, wide.dtype)


@rule(aten._histogramdd_bin_edges)
def bin_edges(x: Tensor, bins: Sequence[int], *, range: Sequence[float] | None, **_: Any) -> list[Tensor]:
    spans = [_span(x[..., i], range and range[2 * i : 2 * i + 2], 0.5) for i, _ in enumerate(bins)]
    return [linspace(*span, count + 1, result=x.dtype) for span, count in zip(spans, bins, strict=True)]


@rule(aten._histogramdd_from_bin_tensors)
def histogram_in(x: Tensor, edges: Sequence[Tensor], *, weight: Tensor | None, density: bool) -> Tensor:
    """The last axis of `x` holds a point's coordinates. The last bin includes its upper edge."""
    shape = [axis_edges.shape[0] - 1 for axis_edges in edges]
    inside, bins = as_tensor(True), []
    for axis, (axis_edges, count) in enumerate(zip(edges, shape, strict=True)):
        coordinate = x[..., axis]
        inside &= (coordinate >= axis_edges[0]) & (coordinate <= axis_edges[-1])
        bins.append(minimum(search_sorted(axis_edges, coordinate, right=True), count) - 1)
    counts = _tally(where(inside, ravel_index(bins, shape), -1), product(shape), weight, x.dtype).reshape(
        shape
    )
    if density:
        counts = counts / reduce_sum(counts)
        for axis, axis_edges in enumerate(edges):
            counts = counts / along(axis_edges[1:] - axis_edges[:-1], axis, counts)
    return counts


@rule(aten._histogramdd_from_bin_cts)
def histogram_dd(x: Tensor, bins: Sequence[int], *, range: Sequence[float] | None, **options: Any) -> Tensor:
    return histogram_in(x, bin_edges(x, bins, range=range), **options)


@rule(aten.histogram)
def histogram(
    x: Tensor, bins: Tensor | int, *, range: Sequence[float] | None = None, **options: Any
) -> list[Tensor]:
    points = flatten(x)[:, None]
    edges = bins if isinstance(bins, Tensor) else bin_edges(points, [bins], range=range)[0]
    return [histogram_in(points, [edges], weight=options["weight"], density=options["density"]), edges]
