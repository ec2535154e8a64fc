"""Aliasing and mutation, on top of immutable tensors.

Every PyTorch tensor has a cell. A root cell holds the current value of a storage. A view's cell knows how to
make its value from its parent's, and how to carry a write back.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import Dim, nonnegative
from harness.lowering.core.indexing import ravel_index, take
from harness.lowering.core.layout import flatten
from harness.lowering.core.nodes import Buffer, Constant, Iota, View
from harness.lowering.core.scatter import scatter
from harness.lowering.core.tensor import Tensor


@dataclass(frozen=True)
class Link:
    parent: Cell
    replay: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor, Tensor], Tensor] | None = None  # (parent's value, new value) to the parent's


class Cell:
    def __init__(self, value: Tensor, link: Link | None = None) -> None:
        self._value, self.link = value, link
        self.root: Cell = self if link is None else link.parent.root
        self.writes = 0  # to the root, as of `_value`
        self.writes = self.root.writes

    def read(self) -> Tensor:
        if self.link is not None and self.writes != self.root.writes:
            self._value, self.writes = self.link.replay(self.link.parent.read()), self.root.writes
        return self._value

    def write(self, new: Tensor) -> None:
        old = self.read()
        new = new.to(old.dtype).expand(old.shape)
        if self.link is None:
            self._value, self.writes = new, self.writes + 1
            return
        self.link.parent.settle()  # or each of a series of writes would compute all those before it
        base = self.link.parent.read()
        if self.link.inverse is not None:
            self.link.parent.write(self.link.inverse(base, new))
            return
        origins = self.link.replay(ravel_index(grid(base.shape), base.shape).expand(base.shape))
        self.link.parent.write(scatter(flatten(base), [origins], new).reshape(base.shape))

    def settle(self) -> None:
        """Stores an expression that has several uses, each of which would compute it again."""
        source = value = self.read()
        while isinstance(source.node, View):
            source = source.node.source
        if not isinstance(source.node, Buffer | Constant | Iota) and source.size == value.size:
            self._value = value.settled()


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in its storage."""

    shape: Sequence[Dim]
    strides: Sequence[Dim]
    offset: Dim = 0

    def positions(self) -> Tensor:
        terms = (index * stride for index, stride in zip(grid(self.shape), self.strides, strict=True))
        return sum(terms, as_tensor(self.offset)).expand(self.shape)

    def _dense_order(self) -> list[int] | None:
        """The axes from outermost to innermost, if the elements have neither gaps nor overlaps."""
        order = [axis for axis, dim in enumerate(self.shape) if dim == 1]
        step: Dim = 1
        while rest := [axis for axis in range(len(self.shape)) if axis not in order]:
            axis = next((axis for axis in rest if self.strides[axis] == step), None)
            if axis is None:
                return None
            order.append(axis)
            step *= self.shape[axis]
        return order[::-1]

    def storage(self, x: Tensor) -> Tensor:
        """The storage of `x`, which has this layout, from its first element on. Gaps hold zeros."""
        if x.size == 0:
            return flatten(x)
        if (order := self._dense_order()) is not None:
            return flatten(x.permute(order))
        extent = 1 + sum((dim - 1) * stride for dim, stride in zip(self.shape, self.strides, strict=True))
        return scatter(full([nonnegative(extent)], 0, x.dtype), [self.positions() - self.offset], x)

    def restrided(self, x: Tensor, target: Layout) -> Tensor:
        """The tensor with layout `target`, on the storage of `x`."""
        return take(self.storage(x), target.positions() - self.offset)

    def overwritten(self, x: Tensor, target: Layout, new: Tensor) -> Tensor:
        """`x` after the tensor with layout `target` on its storage becomes `new`."""
        storage = scatter(self.storage(x), [target.positions() - self.offset], new)
        return take(storage, self.positions() - self.offset)
