"""Writing at computed indices.

Each element of the result looks up the updates that are meant for it, in their order. So a scatter is one
parallel kernel, and is deterministic where indices repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import is_static, product
from harness.lowering.core.dtypes import bool_, int32, int64
from harness.lowering.core.elementwise import rounded, where
from harness.lowering.core.indexing import ravel_index, take, take_along
from harness.lowering.core.layout import broadcast, move_axis, with_shape
from harness.lowering.core.ordering import argsort, bisect
from harness.lowering.core.slicing import extract, insert, replaced
from harness.lowering.core.tensor import Tensor

Update: TypeAlias = Callable[[Tensor, Tensor], Tensor] | None  # (old, new) to the result; None overwrites

_UNSORTED = 64  # up to so many updates, each element goes through them all; more are sorted first


def scatter_rows(x: Tensor, positions: Tensor, updates: Tensor, update: Update = None) -> Tensor:
    """`x[b, positions[b, m], :] = updates[b, m, :]`, all of rank 3. A position out of range is ignored."""
    count = positions.shape[1]
    if count == 0 or x.size == 0:
        return x
    wide = int32 if x.dtype == bool_ else x.dtype.compute
    positions, updates = positions.to(int64).settled(), updates.to(wide).settled()
    batch, row, column = grid(x.shape)

    def write(old: Tensor, m: Tensor) -> Tensor:
        new = take(updates, batch, m, column)
        return new if update is None else update(old, new)

    if is_static(count) and count <= _UNSORTED:
        _, result = iterate(
            x.shape,
            [0, x.to(wide)],
            lambda m, _: m < count,
            lambda m, old: [m + 1, where(take(positions, batch, m) == row, write(old, m), old)],
        )
    else:
        order = argsort(positions)
        ordered = take_along(positions, order, 1).settled()
        batches, rows = grid(x.shape[:2])
        first = bisect(rows, count, lambda m: take(ordered, batches, m) < rows).settled()
        _, result = iterate(
            x.shape,
            [take(first, batch, row), x.to(wide)],
            lambda m, _: (m < count) & (take(ordered, batch, m) == row),
            lambda m, old: [m + 1, write(old, take(order, batch, m))],
        )
    return rounded(result, x.dtype)


def scatter(x: Tensor, indices: Sequence[Tensor], updates: Tensor, update: Update = None) -> Tensor:
    """`x[indices] = updates`, for indices into the leading axes. Those out of range are ignored."""
    indices = broadcast(*indices)
    lead, rest = x.shape[: len(indices)], x.shape[len(indices) :]
    inside = as_tensor(True)
    for index, size in zip(indices, lead, strict=True):
        inside &= (index >= 0) & (index < size)
    positions = where(inside, ravel_index(indices, lead), -1)
    count, width = positions.size, product(rest)
    updates = updates.expand((*positions.shape, *rest)).reshape((1, count, width))
    rows = scatter_rows(x.reshape((1, product(lead), width)), positions.reshape((1, count)), updates, update)
    return rows.reshape(x.shape)


def scatter_along(x: Tensor, index: Tensor, updates: Tensor, axis: int, update: Update = None) -> Tensor:
    """The inverse of `take_along`. `updates` has the shape of `index`, which may be a corner of `x`."""
    axis = x.axis(axis)
    origin = [0] * x.rank
    corner = move_axis(extract(x, origin, replaced(index.shape, axis, x.shape[axis])), axis, -1)
    lanes, count = product(corner.shape[:-1]), index.shape[axis]
    rows = scatter_rows(
        corner.reshape((lanes, x.shape[axis], 1)),
        move_axis(index, axis, -1).reshape((lanes, count)),
        move_axis(with_shape(updates, index.shape), axis, -1).reshape((lanes, count, 1)),
        update,
    )
    result = move_axis(rows.reshape(corner.shape), -1, axis)
    return result if result.shape == x.shape else insert(x, result, origin)
