"""Views and copies. `as_strided` needs to know about storages, and is the importer's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import clone_preserve_strides

from harness.lowering.aten.conventions import at_least_1d
from harness.lowering.aten.registry import aten, decomposition, prims, rule
from harness.lowering.core import layout, slicing
from harness.lowering.core.casts import bitcast
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim, ceildiv, is_static, nonnegative, smax, smin
from harness.lowering.core.dtypes import DType, integer
from harness.lowering.core.elementwise import imag, make_complex, real, where
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor

_SMALL = 4096  # elements; up to here, going over all of them is cheaper than an update in place


def _reshaped_back(base: Tensor, new: Tensor, *_: Any, **__: Any) -> Tensor:
    return new.reshape(base.shape)


@rule(aten.alias, aten.detach, aten.clone, aten._to_copy, aten._lazy_clone, inverse=_reshaped_back)
@rule(prims.view_of, prims.clone, prims.convert_element_type, prims.device_put, inverse=_reshaped_back)
def same(x: Tensor, *_: Any) -> Tensor:
    return x


@rule(aten.copy, aten.copy_, prims.copy_to)
def copy(x: Tensor, source: Tensor, _non_blocking: bool = False) -> Tensor:
    source = as_tensor(source, x.dtype)
    return layout.squeeze(source, range(source.rank - x.rank)).expand(x.shape)


@rule(aten.view.default, aten._unsafe_view, aten.reshape, aten._reshape_alias, inverse=_reshaped_back)
@rule(aten._reshape_copy, prims.reshape)
def view(x: Tensor, shape: Sequence[Dim], _strides: Any = None) -> Tensor:
    return x.reshape(layout.infer_size(shape, x.size))


@rule(aten.unsqueeze, inverse=_reshaped_back)
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    return layout.unsqueeze(x, [dim])


@rule(aten.squeeze, prims.squeeze, inverse=_reshaped_back)
def squeeze(x: Tensor, dims: int | Sequence[int] | None = None) -> Tensor:
    axes = range(x.rank) if dims is None or not x.rank else [dims] if isinstance(dims, int) else dims
    return layout.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


def _permuted_back(_: Tensor, new: Tensor, dims: Sequence[int]) -> Tensor:
    return new.permute(sorted(range(new.rank), key=lambda axis: new.axis(dims[axis])))


@rule(aten.permute, prims.transpose, inverse=_permuted_back)
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.permute(dims)


def transpose(x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    return layout.swap_axes(x, a, b) if x.rank else x


rule(aten.transpose.int, aten.t, inverse=lambda _, new, *axes: transpose(new, *axes))(transpose)


@rule(aten.expand)
def expand(x: Tensor, sizes: Sequence[Dim], *, implicit: bool) -> Tensor:
    own = (*[1] * (len(sizes) - x.rank), *x.shape)
    return x.expand(dim if size == -1 else nonnegative(size) for size, dim in zip(sizes, own, strict=True))


@rule(prims.broadcast_in_dim)
def broadcast_in_dim(x: Tensor, shape: Sequence[Dim], axes: Sequence[int]) -> Tensor:
    return layout.unsqueeze(x, [axis for axis in range(len(shape)) if axis not in axes]).expand(shape)


@rule(aten.slice_scatter)
def slice_scatter(x: Tensor, new: Tensor, dim: int, start: Dim | None, stop: Dim | None, step: Dim) -> Tensor:
    dim = x.axis(dim)
    first, count = slicing.slice_bounds(x.shape[dim], start, stop, step)
    new = new.to(x.dtype).expand(slicing.replaced(x.shape, dim, count))
    if new.shape == x.shape:
        return new
    if step == 1 and is_static(first, count, *x.shape) and x.size > _SMALL:
        return slicing.insert(x, new, slicing.replaced([0] * x.rank, dim, first))
    offset = x.iota(dim) - first
    position = offset if step == 1 else offset / step
    inside = (offset >= 0) & (position < count)
    return where(
        inside if step == 1 else inside & (position * step == offset), take_along(new, position, dim), x
    )


@rule(aten.slice.Tensor, inverse=slice_scatter)
def slice_(x: Tensor, dim: int, start: Dim | None, stop: Dim | None, step: Dim) -> Tensor:
    stop = None if isinstance(stop, int) and stop >= 2**62 else stop
    return x[(*[slice(None)] * x.axis(dim), slice(start, stop, step))]


@rule(aten.select_scatter)
def select_scatter(x: Tensor, new: Tensor, dim: int, index: Dim) -> Tensor:
    chosen = x.iota(dim) == slicing.from_end(index, x.shape[dim])
    return where(chosen, layout.unsqueeze(new.to(x.dtype), [x.axis(dim)]), x)


@rule(aten.select.int, inverse=select_scatter)
def select_(x: Tensor, dim: int, index: Dim) -> Tensor:
    return slicing.select_at(x, dim, index)


@rule(aten.split_with_sizes, aten.unsafe_split_with_sizes)
def split_with_sizes(x: Tensor, sizes: Sequence[Dim], dim: int) -> list[Tensor]:
    return slicing.split(x, dim, sizes)


@rule(aten.unbind.int)
def unbind(x: Tensor, dim: int) -> list[Tensor]:
    x = x.settled()
    return [slicing.select_at(x, dim, index) for index in range(x.shape[dim])]


def _diagonal_size(x: Tensor, offset: int, a: int, b: int) -> Dim:
    return smax(smin(x.shape[a] + min(offset, 0), x.shape[b] - max(offset, 0)), 0)


@rule(aten.diagonal_scatter)
def diagonal_scatter(x: Tensor, new: Tensor, offset: int, a: int, b: int) -> Tensor:
    a, b, points = x.axis(a), x.axis(b), grid(x.shape)
    others = [index for axis, index in enumerate(points) if axis not in (a, b)]
    return where(
        points[b] - points[a] == offset, take(new.to(x.dtype), *others, points[a if offset >= 0 else b]), x
    )


@rule(aten.diagonal.default, inverse=diagonal_scatter)
def diagonal(x: Tensor, offset: int, a: int, b: int) -> Tensor:
    a, b = x.axis(a), x.axis(b)
    others = [axis for axis in range(x.rank) if axis not in (a, b)]
    *points, index = grid([*(x.shape[axis] for axis in others), _diagonal_size(x, offset, a, b)])
    indices = {**dict(zip(others, points, strict=True)), a: index - min(offset, 0), b: index + max(offset, 0)}
    return take(x, *(indices[axis] for axis in range(x.rank)))


@rule(aten.unfold)
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.rank:
        return x[None][:size]
    dim = x.axis(dim)
    *points, within = grid([*slicing.replaced(x.shape, dim, (x.shape[dim] - size) // step + 1), size])
    return take(x, *slicing.replaced(points, dim, points[dim] * step + within))


@rule(aten.unfold_backward)
def unfold_backward(grad: Tensor, shape: Sequence[Dim], dim: int, size: int, step: int) -> Tensor:
    """Each element sums over the few windows that can hold it."""
    if not shape:
        return reduce_sum(grad)
    dim %= len(shape)
    *points, back = grid([*shape, ceildiv(size, step)])
    window = points[dim] / step - back
    within = points[dim] - window * step
    inside = (window >= 0) & (window < grad.shape[dim]) & (within < size)
    return reduce_sum(where(inside, take(grad, *slicing.replaced(points, dim, window), within), 0), -1)


def view_as_real(x: Tensor) -> Tensor:
    pairs = x[..., None].expand((*x.shape, 2))
    return where(pairs.iota(-1) == 0, real(pairs), imag(pairs))


def view_as_complex(x: Tensor) -> Tensor:
    points = grid(x.shape[:-1])
    return make_complex(take(x, *points, 0), take(x, *points, 1))


rule(aten.view_as_complex, inverse=lambda _, new: view_as_real(new))(view_as_complex)
rule(aten.view_as_real, inverse=lambda _, new: view_as_complex(new))(view_as_real)


def conjugate(x: Tensor) -> Tensor:
    return make_complex(real(x), -imag(x)) if x.dtype.is_complex else x


rule(aten._conj, aten._conj_physical, prims.conj, prims.conj_physical, inverse=lambda _, new: conjugate(new))(
    conjugate
)


@rule(aten._neg_view, inverse=lambda _, new: -new)
def negative_view(x: Tensor) -> Tensor:
    return -x


def view_dtype(x: Tensor, dtype: DType) -> Tensor:
    """The last axis grows or shrinks with the size of an element. Bytes are in little-endian order."""
    if x.dtype == dtype:
        return x
    if x.dtype.is_complex:
        result = view_dtype(layout.flatten(view_as_real(at_least_1d(x)), max(x.rank - 1, 0)), dtype)
        return result if x.rank else result.scalar()
    if dtype.is_complex:
        parts = view_dtype(at_least_1d(x), dtype.real)
        result = view_as_complex(layout.unflatten(parts, -1, [parts.shape[-1] // 2, 2]))
        return result if x.rank else result.scalar()
    old, new = max(x.dtype.bits, 8), max(dtype.bits, 8)
    if old == new:
        return bitcast(x, dtype)
    words, word = bitcast(x, integer(old, signed=False)), integer(new, signed=False)
    if old > new:
        pieces = words[..., None].expand((*x.shape, old // new))
        return bitcast(
            layout.flatten((pieces >> (pieces.iota(-1) * new).to(words.dtype)).to(word), x.rank - 1), dtype
        )
    pieces = layout.unflatten(words, -1, [x.shape[-1] // (new // old), new // old]).to(word)
    return bitcast(reduce_sum(pieces << (pieces.iota(-1) * old).to(word), -1), dtype)


rule(aten.view.dtype, prims.view_of_dtype, inverse=lambda base, new, _: view_dtype(new, base.dtype))(
    view_dtype
)


@decomposition(aten.as_strided_scatter, prims.as_strided_scatter)
def as_strided_scatter(x: torch.Tensor, new: torch.Tensor, *place: Any, **named: Any) -> torch.Tensor:
    result = clone_preserve_strides(x)
    result.as_strided(*place, **named).copy_(new)
    return result
