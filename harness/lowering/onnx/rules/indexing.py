"""Gathers and scatters."""

from __future__ import annotations

import operator
from collections.abc import Callable

from harness.lowering.core.creation import full, grid
from harness.lowering.core.dtypes import float64, int64, integer
from harness.lowering.core.elementwise import maximum, minimum, where
from harness.lowering.core.indexing import index_select, take, take_along, wrap_negative
from harness.lowering.core.layout import along, with_shape
from harness.lowering.core.scatter import Update, scatter, scatter_along
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import Node, rule

_REDUCTIONS: dict[str, Update] = {
    "none": None,
    "add": operator.add,
    "mul": operator.mul,
    "max": maximum,
    "min": minimum,
}


@rule("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return index_select(x, wrap_negative(indices, x.shape[x.axis(axis)]), axis)


@rule("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take_along(x, wrap_negative(indices, x.shape[x.axis(axis)]), axis)


def _tuple_length(x: Tensor, indices: Tensor, rank_of_rest: Callable[[], int], batch_dims: int = 0) -> int:
    """How many axes an index tuple spans. If that size is open, the rank of what is left of `x` tells."""
    length = indices.shape[-1]
    return length if isinstance(length, int) else x.rank - batch_dims - rank_of_rest()


@rule("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0, node: Node) -> Tensor:
    lead = indices.rank - 1
    length = _tuple_length(x, indices, lambda: node.declared_rank() - lead, batch_dims)
    points = grid((*indices.shape[:-1], *x.shape[batch_dims + length :]))
    chosen = [wrap_negative(take(indices, *points[:lead], k), x.shape[batch_dims + k]) for k in range(length)]
    return take(x, *points[:batch_dims], *chosen, *points[lead:])


def _reducing(
    write: Callable[[Tensor, Tensor, Update], Tensor], x: Tensor, updates: Tensor, reduction: str
) -> Tensor:
    if reduction == "mean":
        counts = write(full(x.shape, 1, int64), full(updates.shape, 1, int64), operator.add)
        wide = float64 if x.dtype.is_float else integer(64, signed=x.dtype.kind == "int")
        total, counts = write(x.to(wide), updates.to(wide), operator.add), counts.to(wide)
        return (total / counts if x.dtype.is_float else total // counts).to(x.dtype)
    if reduction not in _REDUCTIONS:
        raise Malformed(f"unknown reduction {reduction!r}")
    return write(x, updates, _REDUCTIONS[reduction])


@rule("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    index = wrap_negative(indices, x.shape[x.axis(axis)])
    return _reducing(
        lambda old, new, update: scatter_along(old, index, new, axis, update), x, updates, reduction
    )


@rule("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    lead = indices.shape[:-1]
    length = _tuple_length(x, indices, lambda: updates.rank - len(lead))
    chosen = [wrap_negative(take(indices, *grid(lead), k), x.shape[k]) for k in range(length)]
    updates = with_shape(updates, (*lead, *x.shape[length:]))
    return _reducing(lambda old, new, update: scatter(old, chosen, new, update), x, updates, reduction)


@rule("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    if mode not in ("linear", "circular"):
        raise Malformed(f"unknown mode {mode!r}")
    step = cache.iota(axis) - (0 if starts is None else along(starts, 0, cache))
    if mode == "circular":
        step %= cache.shape[axis]
    return where((step >= 0) & (step < update.shape[axis]), take_along(update, step, axis), cache)
