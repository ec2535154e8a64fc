"""The same elements in another shape: views, broadcasts and reshapes."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Iterable, Sequence

from iree.compiler import ir

from harness.lowering.core import folding, kernel
from harness.lowering.core.builder import current, i64_attribute, workaround
from harness.lowering.core.creation import full, grid
from harness.lowering.core.dims import (
    Dim,
    Shape,
    broadcast_dim,
    equal,
    is_static,
    nonnegative,
    product,
    same_dim,
    select,
)
from harness.lowering.core.nodes import Affine, Buffer, Constant, Gather, Pointwise, View
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed


def view(x: Tensor, shape: Iterable[Dim], axes: Sequence[int | None]) -> Tensor:
    """`x` spread over `shape`, its axis i along result axis `axes[i]`; None marks an axis of size 1."""
    shape = tuple(shape)
    if shape == x.shape and list(axes) == list(range(x.rank)):
        return x
    indices: tuple[Affine, ...] = tuple(() if axis is None else ((axis, 1),) for axis in axes)
    return Tensor(View(x, indices), shape, x.dtype, None if x.wide is None else view(x.wide, shape, axes))


def distinct_axes(axes: Iterable[int], rank: int) -> list[int]:
    axes = list(axes)
    if any(not -rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise Malformed(f"axes {axes} repeat, or are out of range for rank {rank}")
    return [axis % rank for axis in axes]


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    order = distinct_axes(order, x.rank)
    if len(order) != x.rank:
        raise Malformed(f"{order} is no permutation of {x.rank} axes")
    return view(x, [x.shape[axis] for axis in order], [order.index(axis) for axis in range(x.rank)])


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(target), x.axis(source))
    return permute(x, order)


def swap_axes(x: Tensor, a: int = -1, b: int = -2) -> Tensor:
    order = list(range(x.rank))
    order[a], order[b] = order[b], order[a]
    return permute(x, order)


def unsqueeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Inserts axes of size 1. `axes` are their positions in the result."""
    axes = list(axes)
    rank = x.rank + len(axes)
    new = distinct_axes(axes, rank)
    kept = [axis for axis in range(rank) if axis not in new]
    return view(x, [x.shape[kept.index(axis)] if axis in kept else 1 for axis in range(rank)], kept)


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    gone = distinct_axes(axes, x.rank)
    x = with_shape(x, [1 if axis in gone else dim for axis, dim in enumerate(x.shape)])
    kept = [axis for axis in range(x.rank) if axis not in gone]
    return view(x, [x.shape[a] for a in kept], [None if a in gone else kept.index(a) for a in range(x.rank)])


def along(x: Tensor, axis: int, like: Tensor) -> Tensor:
    """A vector of per-channel values, as long as that axis of `like`, spread over its shape."""
    axis = like.axis(axis)
    return view(with_shape(x, [like.shape[axis]]), like.shape, [axis])


def with_shape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """`x`, declared to have this shape because an op requires it. That spares later run-time broadcasts."""
    if len(shape) != x.rank:
        raise Malformed(f"a tensor of rank {len(shape)} is needed, not of shape {list(x.shape)}")
    for wanted, dim in zip(shape, x.shape, strict=True):
        same_dim(wanted, dim)
    if tuple(shape) == x.shape:
        return x
    if is_static(*x.shape):  # stays a view, since a cast to a dynamic type would only be folded away again
        return Tensor(Gather(x, tuple(grid(shape))), shape, x.dtype)
    type_ = current().tensor_type(shape, x.dtype)
    if type_ == x.value.type or not workaround("refining-casts"):
        return Tensor(Buffer(kernel.cast(x.value, type_)), shape, x.dtype)
    if x.rank == 1:  # see `_reshape_at_run_time`
        return Tensor(Gather(x.settled(), tuple(grid(shape))), shape, x.dtype)
    return Tensor(Buffer(kernel.reshaped(x.value, tuple(shape), x.dtype)), shape, x.dtype)


def broadcast_shapes(*shapes: Sequence[Dim]) -> Shape:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(map(broadcast_dim, columns))[::-1]


def broadcast(*tensors: Tensor) -> list[Tensor]:
    shapes = {x.shape for x in tensors if x.shape}
    shape = shapes.pop() if len(shapes) == 1 else broadcast_shapes(*shapes)
    return [expand(x, shape) for x in tensors]


def expand(x: Tensor, shape: Shape) -> Tensor:
    """Broadcasts `x` to exactly `shape`."""
    if x.shape == shape:
        return x
    pairs = list(enumerate(x.shape, len(shape) - x.rank))
    if x.rank > len(shape) or any(d not in (1, shape[a]) and is_static(d, shape[a]) for a, d in pairs):
        raise Malformed(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
    if all(dim in (1, shape[axis]) for axis, dim in pairs):
        return view(x, shape, [axis if dim == shape[axis] else None for axis, dim in pairs])
    # Whether an axis stretches is known only at run time; if it does, its last index is its first.
    points = grid(shape)
    indices = [points[a] if dim == shape[a] else _at_most(points[a], dim - 1) for a, dim in pairs]
    return Tensor(Gather(x, tuple(indices)), shape, x.dtype)


def _at_most(index: Tensor, limit: Dim) -> Tensor:
    return Tensor(Pointwise("min", (index, full(index.shape, limit))), index.shape, index.dtype)


def flatten(x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
    """Merges the axes in `range(start, stop)` into one."""
    stop = x.rank if stop is None else stop
    return reshape(x, (*x.shape[:start], product(x.shape[start:stop]), *x.shape[stop:]))


def unflatten(x: Tensor, axis: int, sizes: Sequence[Dim]) -> Tensor:
    axis = x.axis(axis)
    return reshape(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements in another shape. Every size must be given: see `infer_size` for -1."""
    if (size := x.size) != (wanted := product(shape)) and is_static(size, wanted):
        raise Malformed(f"shape {list(x.shape)} cannot be reshaped to {list(shape)}")
    if 0 in shape or size == 0:
        return full(shape, 0, x.dtype)
    if shape == x.shape and isinstance(x.node, Constant):  # a weight with many uses is stored once
        return x
    long = [axis for axis, dim in enumerate(shape) if dim != 1]
    if is_static(*shape) and (array := folding.fold(x)) is not None:
        return Tensor(Constant(array.reshape(tuple(map(int, shape)))), shape, x.dtype)
    if x.rank == len(shape) == 1:
        return with_shape(x, shape)
    if [shape[axis] for axis in long] == [dim for dim in x.shape if dim != 1]:
        return view(x, shape, [None if dim == 1 else long.pop(0) for dim in x.shape])
    if x.rank == 0:
        return full(shape, x)
    if isinstance(x.node, View) and not x.node.indices:
        return full(shape, x.node.source)
    value = _regroup(x, shape) if is_static(*x.shape, *shape) else _reshape_at_run_time(x, shape)
    return Tensor(Buffer(value), shape, x.dtype)


def _groups(groups: Iterable[Iterable[int]]) -> ir.Attribute:
    return ir.ArrayAttr.get([ir.ArrayAttr.get(list(map(i64_attribute, axes))) for axes in groups])


def _regroup(x: Tensor, shape: Shape) -> ir.Value:
    """A collapse to the sizes that both shapes share, then an expansion: IREE fuses through those."""
    builder = current()
    old, new = ([1, *itertools.accumulate(map(int, sizes), operator.mul)] for sizes in (x.shape, shape))
    cuts = sorted(set(old) & set(new))

    def groups(products: list[int]) -> ir.Attribute:
        owners = [bisect.bisect_right(cuts[1:-1], before) for before in products[:-1]]
        members = itertools.groupby(range(len(owners)), owners.__getitem__)
        return _groups(axes for _, axes in members)

    shared = [b // a for a, b in itertools.pairwise(cuts)]
    value = x.value
    if len(shared) < x.rank:
        type_ = builder.tensor_type(shared, x.dtype)
        value = builder.scope.op("tensor.collapse_shape", [value], type_, reassociation=groups(old))
    if len(shared) < len(shape):
        sizes = ir.DenseI64ArrayAttr.get(list(shape))
        type_ = builder.tensor_type(shape, x.dtype)
        value = builder.scope.op(
            "tensor.expand_shape", [value], type_, reassociation=groups(new), static_output_shape=sizes
        )
    return value


def _reshape_at_run_time(x: Tensor, shape: Shape) -> ir.Value:
    builder = current()
    if len(shape) == 1:  # IREE would compute a shape operand of one element on the device, and fail
        merged = builder.tensor_type([x.size], x.dtype)
        value = builder.scope.op(
            "tensor.collapse_shape", [x.value], merged, reassociation=_groups([range(x.rank)])
        )
        return kernel.cast(value, builder.tensor_type(shape, x.dtype))
    return kernel.reshaped(x.value, shape, x.dtype)


def infer_size(sizes: Sequence[Dim], total: Dim) -> Shape:
    """Replaces a -1, even one that is known only at run time, so that the sizes multiply to `total`."""
    unknown = [equal(size, -1) for size in sizes]
    if unknown.count(1) > 1:
        raise Malformed(f"shape {list(sizes)} has more than one -1")
    if all(flag == 0 for flag in unknown):
        return tuple(map(nonnegative, sizes))
    rest = total // product(select(flag, 1, size) for flag, size in zip(unknown, sizes, strict=True))
    return tuple(nonnegative(select(flag, rest, size)) for flag, size in zip(unknown, sizes, strict=True))


def tile(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    spread = view(x, itertools.chain(*zip(repeats, x.shape, strict=True)), range(1, 2 * x.rank, 2))
    return reshape(spread, tuple(map(operator.mul, repeats, x.shape)))


def windows(
    x: Tensor, counts: Sequence[Dim], sizes: Sequence[Dim], strides: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """Windows over the last axes, shaped `(*leading axes, *counts, *sizes)`. They must lie inside `x`."""
    lead, rank = x.rank - len(sizes), len(sizes)
    sliding = [((lead + i, strides[i]), (lead + rank + i, dilations[i])) for i in range(rank)]
    return Tensor(View(x, (*kernel.identity(lead), *sliding)), (*x.shape[:lead], *counts, *sizes), x.dtype)
