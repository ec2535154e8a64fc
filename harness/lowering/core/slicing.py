"""Cutting tensors apart and joining them: slices, concatenation and padding."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from iree.compiler import ir

from harness.lowering.core import folding
from harness.lowering.core.builder import current, i64_attribute, segments, static_sizes, workaround
from harness.lowering.core.control import in_step
from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import (
    Dim,
    bounds,
    clamp,
    is_static,
    nonnegative,
    product,
    same_dim,
    select,
    smax,
)
from harness.lowering.core.elementwise import minimum, result_type, where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import distinct_axes, squeeze, unsqueeze, with_shape
from harness.lowering.core.nodes import Buffer, Constant, View, has_direct_form
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed


def from_end(index: Dim, size: Dim) -> Dim:
    """An index that may count from the end, as one that counts from the start."""
    return select(index < 0, index + size, index)


def slice_bounds(size: Dim, start: Dim | None, stop: Dim | None, step: Dim = 1) -> tuple[Dim, Dim]:
    """The first index and the length of Python's `start:stop:step`."""
    if step == 0:
        raise Malformed("a slice's step is zero")
    back = step < 0
    low, high = select(back, -1, 0), select(back, size - 1, size)
    first = select(back, high, low) if start is None else clamp(from_end(start, size), low, high)
    last = select(back, low, high) if stop is None else clamp(from_end(stop, size), low, high)
    span = smax(select(back, first - last, last - first), 0)
    return first, nonnegative((span - 1) // abs(step) + 1)


def _strided(
    operands: list[ir.Value], *lists: Sequence[Dim]
) -> tuple[list[ir.Value], dict[str, ir.Attribute]]:
    """The operands and attributes that give offsets, sizes and strides to an op of the tensor dialect."""
    dynamic = [current().dynamic(dims) for dims in lists]
    names = ("static_offsets", "static_sizes", "static_strides")
    attributes = {
        name: ir.DenseI64ArrayAttr.get(static_sizes(dims)) for name, dims in zip(names, lists, strict=True)
    }
    attributes["operandSegmentSizes"] = segments(*([value] for value in operands), *dynamic)
    return [*operands, *itertools.chain(*dynamic)], attributes


def extract(
    x: Tensor, starts: Sequence[Dim], sizes: Sequence[Dim], steps: Sequence[Dim] | None = None
) -> Tensor:
    """The block of these sizes that begins at `starts`. It must lie inside `x`."""
    steps = [1 if size == 1 else step for size, step in zip(sizes, steps or [1] * x.rank, strict=True)]
    if tuple(sizes) == x.shape and all(start == 0 for start in starts) and all(step == 1 for step in steps):
        return x
    if 0 in sizes or x.size == 0:
        return full(sizes, 0, x.dtype)
    for start, size, step, dim in zip(starts, sizes, steps, x.shape, strict=True):
        if is_static(start, size, step, dim) and not (
            0 <= start < dim and 0 <= start + (size - 1) * step < dim
        ):
            raise Malformed(f"{size} elements from index {start} do not fit an axis of size {dim}")
    if isinstance(x.node, View) and not x.node.indices:  # one value everywhere: nothing to store and cut
        return full(sizes, x.node.source)
    if is_static(*starts, *sizes, *steps) and (array := folding.fold(x)) is not None:
        cuts = (slice(start, None, step) for start, step in zip(starts, steps, strict=True))
        block = array[tuple(cuts)][tuple(map(slice, sizes))]
        return Tensor(Constant(folding.normalise(block, x)), sizes, x.dtype)
    # IREE cannot give new axes to one element of a slice.
    if any(step != 1 for step in steps) or (product(sizes) == 1 and has_direct_form(x)):
        points = zip(grid(sizes), starts, steps, strict=True)
        return take(x, *(i if (start, step) == (0, 1) else i * step + start for i, start, step in points))
    builder = current()
    operands, attributes = _strided([x.value], starts, sizes, steps)
    value = builder.scope.op(
        "tensor.extract_slice", operands, builder.tensor_type(sizes, x.dtype), **attributes
    )
    return Tensor(Buffer(value, _direct_form(x, starts, sizes)), sizes, x.dtype)


def _direct_form(x: Tensor, starts: Sequence[Dim], sizes: Sequence[Dim]) -> Tensor | None:
    """The slice as reads of `x` itself: IREE cannot gather from one whose neighbours lie apart.

    That may be so on any axis, as IREE moves a slice through a transpose.
    """
    thin = any(size == 1 != dim for size, dim in zip(sizes, x.shape, strict=True))
    if not ((thin or is_static(*x.shape, *sizes) or has_direct_form(x)) and workaround("column-slices")):
        return None
    points = zip(grid(sizes), starts, strict=True)
    return take(x.settled(), *(i if start == 0 else i + start for i, start in points))


def replaced(items: Sequence[Any], axis: int, item: Any) -> list[Any]:
    return [*items[:axis], item, *items[axis + 1 :]]


def narrow(x: Tensor, axis: int, start: Dim, size: Dim) -> Tensor:
    axis = x.axis(axis)
    return extract(x, replaced([0] * x.rank, axis, start), replaced(x.shape, axis, size))


def select_at(x: Tensor, axis: int, index: Dim) -> Tensor:
    """`x` at one index of an axis, without that axis."""
    return squeeze(narrow(x, axis, from_end(index, x.shape[axis]), 1), [axis])


def split(x: Tensor, axis: int, sizes: Sequence[Dim]) -> list[Tensor]:
    same_dim(sum(sizes), x.shape[x.axis(axis)])
    starts = itertools.accumulate(sizes, initial=0)
    return [narrow(x, axis, start, nonnegative(size)) for start, size in zip(starts, sizes, strict=False)]


def subscript(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    given = sum(item is not None and item is not ... for item in key)
    items: list[Any] = list(key) if any(item is ... for item in key) else [*key, ...]
    at = next(position for position, item in enumerate(items) if item is ...)
    items[at : at + 1] = [slice(None)] * (x.rank - given)
    cuts = [item for item in items if item is not None]
    spans = [
        (*slice_bounds(dim, cut.start, cut.stop, step := 1 if cut.step is None else cut.step), step)
        if isinstance(cut, slice)
        else (from_end(cut, dim), 1, 1)
        for cut, dim in zip(cuts, x.shape, strict=True)
    ]
    x = extract(x, *([span[part] for span in spans] for part in range(3)))
    x = squeeze(x, [axis for axis, cut in enumerate(cuts) if not isinstance(cut, slice)])
    kept = [item for item in items if item is None or isinstance(item, slice)]
    return unsqueeze(x, [axis for axis, item in enumerate(kept) if item is None])


def flip(x: Tensor, axes: Iterable[int]) -> Tensor:
    flipped = distinct_axes(axes, x.rank)
    return (
        take(x, *(x.shape[a] - 1 - i if a in flipped else i for a, i in enumerate(grid(x.shape))))
        if flipped
        else x
    )


def insert(x: Tensor, block: Tensor, starts: Sequence[Dim]) -> Tensor:
    """`x` with the block that begins at `starts` replaced. It must lie inside `x`."""
    if block.size == 0:
        return x
    target = x.value
    source, _ = in_step([block.to(x.dtype), x])
    operands, attributes = _strided([source, target], starts, block.shape, [1] * x.rank)
    return Tensor(
        Buffer(current().scope.op("tensor.insert_slice", operands, target.type, **attributes)),
        x.shape,
        x.dtype,
    )


def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    axis, dtype = tensors[0].axis(axis), result_type(*tensors)
    if len({x.rank for x in tensors}) > 1:
        raise Malformed(f"tensors of ranks {[x.rank for x in tensors]} cannot be joined")
    parts = [x.to(dtype) for x in tensors if x.shape[axis] != 0] or [tensors[0].to(dtype)]
    columns = zip(*(x.shape for x in parts), strict=True)
    shape = [sum(sizes) if a == axis else same_dim(*sizes) for a, sizes in enumerate(columns)]
    if len(parts) == 1:
        return parts[0]
    if 0 in shape:
        return full(shape, 0, dtype)
    if (arrays := folding.fold_all(parts)) is not None and sum(
        array.size for array in arrays
    ) <= folding.LIMIT:
        return Tensor(Constant(np.concatenate(arrays, axis)), shape, dtype)
    builder = current()
    values = in_step([with_shape(x, replaced(shape, axis, x.shape[axis])) for x in parts])
    value = builder.scope.op(
        "tensor.concat", values, builder.tensor_type(shape, dtype), dim=i64_attribute(axis)
    )
    return Tensor(Buffer(value), shape, dtype)


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([unsqueeze(x, [axis]) for x in tensors], axis)


def pad(
    x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: Operand = 0, mode: str = "constant"
) -> Tensor:
    """Pads `x`. Widths are for every axis, and crop where negative. For the modes, see `fold_index`."""
    if all(width == 0 for width in (*before, *after)):
        return x
    shape = [nonnegative(dim + low + high) for dim, low, high in zip(x.shape, before, after, strict=True)]
    fill = as_tensor(value, x.dtype).scalar()
    if x.size == 0:
        return full(shape, fill)
    only_crops = is_static(*before, *after) and all(int(width) <= 0 for width in (*before, *after))
    if only_crops and product(shape) == 1 and workaround("single-element"):
        return extract(x, [-low for low in before], shape)
    plain = all(bounds(width)[0] >= 0 for width in (*before, *after)) and folding.fold(x) is None
    if mode == "constant" and plain and not x.dtype.is_complex and (known := fill.constant()) is not None:
        return Tensor(Buffer(_pad_op(x, before, after, shape, x.dtype.stored(known)[()])), shape, x.dtype)
    indices, inside = grid(shape), as_tensor(True)
    for axis, (dim, low, high) in enumerate(zip(x.shape, before, after, strict=True)):
        if (low, high) != (0, 0):
            size = dim - smax(-low, 0) - smax(-high, 0)  # what cropping leaves is what the modes repeat
            index = indices[axis] - smax(low, 0)
            inside &= (index >= 0) & (index < size)
            indices[axis] = fold_index(index, size, mode) + smax(-low, 0)
    return where(inside, take(x, *indices), fill) if mode == "constant" else take(x, *indices)


def fold_index(index: Tensor, size: Dim, mode: str) -> Tensor:
    """Brings an index that lies off an axis back onto it."""
    match mode:
        case "constant":
            return index
        case "edge":
            return where(index < 0, 0, minimum(index, size - 1))
        case "wrap":
            return index % smax(size, 1)
        case "reflect":
            period = smax(2 * size - 2, 1)
            return minimum(index % period, period - index % period)
    raise Malformed(f"unknown padding mode {mode!r}")


def _pad_op(
    x: Tensor, before: Sequence[Dim], after: Sequence[Dim], shape: Sequence[Dim], value: Any
) -> ir.Value:
    builder = current()
    source, fill = x.value, builder.scope.scalar(value, x.dtype)
    low, high = builder.dynamic(before), builder.dynamic(after)
    body = builder.scope.child()
    for _ in shape:
        body.argument(ir.IndexType.get())
    body.create("tensor.yield", [fill])
    return builder.scope.create(
        "tensor.pad",
        [source, *low, *high],
        [builder.tensor_type(shape, x.dtype)],
        [body],
        static_low=ir.DenseI64ArrayAttr.get(static_sizes(before)),
        static_high=ir.DenseI64ArrayAttr.get(static_sizes(after)),
        operandSegmentSizes=segments([source], low, high),
    )[0]
