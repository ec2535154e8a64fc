"""Reading a tensor at computed indices."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import Dim, smax
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import clip, where
from harness.lowering.core.layout import broadcast, view
from harness.lowering.core.nodes import Gather, Iota
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed


def take(x: Tensor, *indices: Tensor | Dim) -> Tensor:
    """`x[indices]`, with an index for every axis; they broadcast to the result's shape.

    An index out of range is clamped, so that `where(inside, take(...), fill)` never reads outside `x`.
    """
    if len(indices) != x.rank:
        raise Malformed(f"{len(indices)} indices for a tensor of rank {x.rank}")
    if not indices:
        return x
    safe = broadcast(*map(_clamped, indices, x.shape))
    if x.size == 0:
        return full(safe[0].shape, 0, x.dtype)
    return Tensor(Gather(x, tuple(safe)), safe[0].shape, x.dtype)


def _clamped(index: Tensor | Dim, size: Dim) -> Tensor:
    index = as_tensor(index, int64)
    if isinstance(index.node, Iota) and index.shape[index.node.axis] == size:
        return index
    return clip(index, 0, smax(size - 1, 0))


def wrap_negative(index: Tensor, size: Dim) -> Tensor:
    """Indices that may count from the end, as int64 ones that count from the start."""
    index = index.to(int64)
    return where(index < 0, index + size, index)


def take_along(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The result has the shape of `index`, which gives the position along `axis`."""
    axis = x.axis(axis)
    return take(x, *(index if a == axis else i for a, i in enumerate(grid(index.shape))))


def index_select(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """`axis` is replaced by the axes of `index`."""
    axis = x.axis(axis)
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    points = grid(shape)
    spread = view(index, shape, range(axis, axis + index.rank))
    return take(x, *points[:axis], spread, *points[axis + index.rank :])


def ravel_index(indices: Sequence[Tensor], shape: Sequence[Dim]) -> Tensor:
    """The position in row-major order."""
    position = as_tensor(0)
    for index, size in zip(indices, shape, strict=True):
        position = position * size + index
    return position


def unravel_index(position: Tensor, shape: Sequence[Dim]) -> list[Tensor]:
    indices = []
    for size in reversed(shape[1:]):
        quotient = position / smax(size, 1)
        indices.append(position - quotient * size)
        position = quotient
    return [position, *reversed(indices)][: len(shape)]
