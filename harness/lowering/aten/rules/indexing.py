"""Reading at indices, and at masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.lowering.aten.conventions import at_least_1d, ranked_like
from harness.lowering.aten.registry import aten, rule
from harness.lowering.core import indexing
from harness.lowering.core.creation import arange, full, grid
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import bool_, int64, uint8
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take, take_along, unravel_index, wrap_negative
from harness.lowering.core.layout import broadcast, flatten, view
from harness.lowering.core.ordering import cumulate, search_sorted, true_positions
from harness.lowering.core.reduction import reduce_max
from harness.lowering.core.slicing import stack
from harness.lowering.core.tensor import Tensor


def is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (bool_, uint8)


def coordinates(mask: Tensor) -> list[Tensor]:
    """For each axis, the indices of the elements that are not zero."""
    return unravel_index(true_positions(flatten(mask.to(bool_))), mask.shape)


class Subscript:
    """NumPy's advanced indexing. The indices broadcast, and their axes take the place of the indexed ones if
    those are adjacent, else they come first."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        plain = [
            i
            for index in indices
            for i in (coordinates(index) if index is not None and is_mask(index) else [index])
        ]
        given = {
            axis: wrap_negative(index, x.shape[axis]) for axis, index in enumerate(plain) if index is not None
        }
        self.axes = list(given)
        self.others = [axis for axis in range(x.rank) if axis not in given]
        self.indices = broadcast(*given.values())
        adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1
        self.start = self.axes[0] if adjacent else 0
        kept, block = [x.shape[axis] for axis in self.others], self.indices[0].shape
        self.shape = (*kept[: self.start], *block, *kept[self.start :])
        self.block = range(self.start, self.start + len(block))


@rule(aten.index.Tensor, aten._unsafe_index)
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    key = Subscript(x, indices)
    kept = [point for axis, point in enumerate(grid(key.shape)) if axis not in key.block]
    spread = [view(i, key.shape, key.block) for i in key.indices]
    by_axis = dict(zip([*key.others, *key.axes], [*kept, *spread], strict=True))
    return take(x, *(by_axis[axis] for axis in range(x.rank)))


@rule(aten.index_select.default)
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return indexing.index_select(x, at_least_1d(index), dim) if x.rank else x


@rule(aten.embedding)
def embedding(weight: Tensor, indices: Tensor, *_about_gradients: Any) -> Tensor:
    return indexing.index_select(weight, indices, 0)


@rule(aten.gather.default)
def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool) -> Tensor:
    if index.size == 0:
        return full(index.shape, 0, x.dtype)
    return ranked_like(take_along(at_least_1d(x), at_least_1d(index), dim), index)


@rule(aten.take)
def take_flat(x: Tensor, index: Tensor) -> Tensor:
    return take(flatten(x), wrap_negative(index, x.size))


@rule(aten.nonzero)
def nonzero(x: Tensor) -> Tensor:
    if not x.rank:
        return full((x.to(bool_).item(), 0), 0, int64)
    return stack(coordinates(x), 1)


@rule(aten.nonzero_static)
def nonzero_static(x: Tensor, *, size: Dim, fill_value: int) -> Tensor:
    if not x.rank:
        return full((size, 0), 0, int64)
    positions = search_sorted(cumulate(flatten(x.to(bool_)).to(int64), 0), arange(size), right=True).settled()
    if x.size == 0:
        return full((size, x.rank), fill_value, int64)
    return stack([where(positions < x.size, i, fill_value) for i in unravel_index(positions, x.shape)], 1)


@rule(aten.masked_select)
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = broadcast(x, mask)
    return take(flatten(x), true_positions(flatten(mask)))


@rule(aten.one_hot)
def one_hot(x: Tensor, classes: Dim) -> Tensor:
    return x[..., None] == arange(reduce_max(x).item() + 1 if classes == -1 else classes)
