"""Matrix products over consecutive groups of rows, as mixture-of-experts layers use them.

`ends` holds the row at which each group stops. The groups are cut into tiles of equal height, each within
one group, so that all of them are one batched product whose sizes do not depend on `ends`. That is at most
twice the work of the groups themselves.
"""

from __future__ import annotations

from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import arange, full, grid
from harness.lowering.core.dims import Dim, ceildiv, nonnegative, smax
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import add, clip, maximum, rounded, where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import swap_axes
from harness.lowering.core.ordering import search_sorted
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.scatter import scatter
from harness.lowering.core.tensor import Tensor


class _Tiles:
    def __init__(self, ends: Tensor, rows: Dim) -> None:
        groups = ends.shape[0]
        self.height = smax(ceildiv(rows, smax(groups, 1)), 1)
        self.count = nonnegative((rows + groups * (self.height - 1)) // self.height)
        self.ends = clip(ends.to(int64), 0, rows).settled()
        self.starts = where(arange(groups) == 0, 0, take(self.ends, arange(groups) - 1)).settled()
        needed = (maximum(self.ends - self.starts, 0) + self.height - 1) / self.height
        group, other = grid([groups, groups])
        # The first tile of each group, and the group of each tile.
        self.first = reduce_sum(where(other < group, take(needed, other), 0), 1).settled()
        self.group = (search_sorted(self.first, arange(self.count), right=True) - 1).settled()

    def of(self, x: Tensor) -> Tensor:
        """The rows of a matrix as `(tiles, height, columns)`, with zeros where a group has run out."""
        tile, line, column = grid([self.count, self.height, x.shape[1]])
        group = take(self.group, tile)
        row = take(self.starts, group) + (tile - take(self.first, group)) * self.height + line
        return where(row < take(self.ends, group), take(x, row, column), 0)

    def rows(self, tiled: Tensor, count: Dim) -> Tensor:
        """The inverse of `of`. Rows after the last group are zeros."""
        row, column = grid([count, tiled.shape[2]])
        group = take(search_sorted(self.ends, arange(count), right=True).settled(), row)
        place = maximum(row - take(self.starts, group), 0)
        values = take(tiled, take(self.first, group) + place / self.height, place % self.height, column)
        return where(group < self.ends.shape[0], values, 0)


def grouped_matmul(x: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """Each group of the rows of `x` times its own matrix. `weights` is `(groups, inner, columns)`."""
    tiles = _Tiles(ends, x.shape[0])
    tile, inner, column = grid([tiles.count, *weights.shape[1:]])
    own = take(weights, take(tiles.group, tile), inner, column)
    return rounded(tiles.rows(matmul(tiles.of(x.widened()), own.widened()), x.shape[0]), x.dtype)


def grouped_inner_products(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """`a[rows].T @ b[rows]` for each group, stacked: the gradient of `grouped_matmul`'s weights."""
    tiles = _Tiles(ends, a.shape[0])
    parts = matmul(swap_axes(tiles.of(a.widened())), tiles.of(b.widened()))
    totals = scatter(full([ends.shape[0], *parts.shape[1:]], 0, parts.dtype), [tiles.group], parts, add)
    return rounded(totals, a.dtype)
