"""Ops that read a shape or change it."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core import layout
from harness.lowering.core.builder import current
from harness.lowering.core.creation import as_tensor, vector
from harness.lowering.core.dims import Dim, equal, is_static, nonnegative, pick, product, select
from harness.lowering.core.dtypes import int64
from harness.lowering.core.slicing import flip, from_end
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import (
    filled_up,
    flags,
    has_open_length,
    integers,
    of_length,
    open_flags,
    sizes_from,
    without,
)
from harness.lowering.onnx.registry import Node, rule
from harness.lowering.onnx.values import Value


@rule("Identity")
def identity(x: Value) -> Value:
    return x


@rule("Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return vector(x.shape[start:end])


@rule("Size")
def size(x: Tensor) -> Tensor:
    return as_tensor(x.size, int64)


@rule("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0, node: Node) -> Tensor:
    sizes = sizes_from(shape, node)
    if not allowzero:
        sizes[: x.rank] = [_zero_copies(size, dim, x) for size, dim in zip(sizes, x.shape, strict=False)]
    target = layout.infer_size(sizes, x.size)
    current().require(
        equal(product(target), x.size), "the new shape does not hold the same number of elements"
    )
    return x.reshape((x.size,) if len(target) == 1 else target)


def _zero_copies(size: Dim, dim: Dim, x: Tensor) -> Dim:
    """A size of 0 stands for the input's own. One computed from the input's sizes keeps its identity."""
    if not is_static(size) and (x.size // size) * size == x.size and size != dim:
        # It is 0 only if the input is empty, where the exporter meant it as a size and not as "copy".
        return size
    return select(equal(size, 0), dim, size)


@rule("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.rank <= axis <= x.rank:
        raise Malformed(f"axis {axis} is out of range for rank {x.rank}")
    split = int(from_end(axis, x.rank))
    return x.reshape((product(x.shape[:split]), product(x.shape[split:])))


@rule("Squeeze")
def squeeze(
    x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None, node: Node
) -> Tensor:
    ones = [equal(dim, 1) for dim in x.shape]
    if has_open_length(given):
        return x.reshape(without(x.shape, open_flags(given, ones), node.declared_rank()))
    if chosen := integers(axes if given is None else given):
        if is_static(*chosen):
            return layout.squeeze(x, map(int, chosen))
        return x.reshape(without(x.shape, flags(x.rank, chosen), x.rank - len(chosen)))
    # With no axes the rank depends on the sizes. Unless it is declared, no run-time size may be 1.
    rank = node.declared_ranks[0]
    fixed = [dim for dim in x.shape if dim != 1]
    if not is_static(*ones):
        node.assumptions.append("with no axes, the rank of its result depends on which sizes are 1")
    if rank is None or rank == len(fixed) or is_static(*fixed):
        for dim in fixed:
            current().require(1 - equal(dim, 1), "Squeeze with no axes would change rank with this input")
        return x.reshape(fixed)
    return x.reshape(without(x.shape, ones, rank))


@rule("Unsqueeze")
def unsqueeze(
    x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None, node: Node
) -> Tensor:
    if has_open_length(given):
        given = of_length(given, max(node.declared_rank() - x.rank, 0))
    chosen = integers(axes if given is None else given)
    if is_static(*chosen):
        return layout.unsqueeze(x, map(int, chosen))
    new = flags(x.rank + len(chosen), chosen)
    return x.reshape(select(flag, 1, pick(a - sum(new[:a]), x.shape or [1])) for a, flag in enumerate(new))


@rule("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.permute(reversed(range(x.rank)) if perm is None else perm)


@rule("Expand")
def expand(x: Tensor, shape: Tensor, *, node: Node) -> Tensor:
    if has_open_length(shape) and node.declared_rank() == x.rank:  # it may leave out the leading axes
        sizes = filled_up(flip(shape, [0]), [1] * x.rank)[::-1]
    else:
        sizes = sizes_from(shape, node)
    return x.expand(layout.broadcast_shapes(x.shape, list(map(nonnegative, sizes))))


@rule("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return layout.tile(x, list(map(nonnegative, layout.with_shape(repeats, [x.rank]).dims())))


def _depth_comes_first(mode: str) -> bool:
    if mode not in ("DCR", "CRD"):
        raise Malformed(f"unknown mode {mode!r}")
    return mode == "DCR"


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, c, h, w = x.shape
    b, depth = blocksize, c // blocksize**2
    if _depth_comes_first(mode):
        blocks = x.reshape((n, b, b, depth, h, w)).permute((0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape((n, depth, b, b, h, w)).permute((0, 1, 4, 2, 5, 3))
    return blocks.reshape((n, depth, h * b, w * b))


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, c, h, w = x.shape
    b = blocksize
    blocks = x.reshape((n, c, h // b, b, w // b, b))
    order = (0, 3, 5, 1, 2, 4) if _depth_comes_first(mode) else (0, 1, 3, 5, 2, 4)
    return blocks.permute(order).reshape((n, c * b * b, h // b, w // b))
