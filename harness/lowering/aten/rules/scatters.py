"""Writing at indices, and at masks. Where indices repeat, updates apply in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from harness.lowering.aten.conventions import at_least_1d, ranked_like
from harness.lowering.aten.registry import aten, rule
from harness.lowering.aten.rules.indexing import Subscript, is_mask
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import bool_, int64
from harness.lowering.core.elementwise import add, maximum, minimum, multiply, where
from harness.lowering.core.indexing import take, wrap_negative
from harness.lowering.core.layout import flatten, move_axis, squeeze, unsqueeze
from harness.lowering.core.ordering import cumulate
from harness.lowering.core.scatter import Update, scatter, scatter_along
from harness.lowering.core.slicing import extract
from harness.lowering.core.tensor import Operand, Tensor

_UPDATES: dict[str | None, Update] = {
    None: None,
    **dict.fromkeys(("add", "sum", "mean"), add),
    **dict.fromkeys(("multiply", "prod"), multiply),
    **dict.fromkeys(("amax", "max"), maximum),
    **dict.fromkeys(("amin", "min"), minimum),
}

Write = Callable[[Tensor, Tensor, Update], Tensor]  # (target, updates, how they combine), at fixed indices


@rule(aten.index_put, aten._unsafe_index_put, aten._index_put_impl)
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool, _unsafe: bool = False
) -> Tensor:
    values = values.to(x.dtype)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and is_mask(given[0][1]) and values.size == 1:  # no size depends on the mask's values
        [(axis, mask)] = given
        mask = unsqueeze(mask.to(bool_), range(mask.rank, x.rank - axis))
        return where(mask, x + values.scalar() if accumulate else values.scalar(), x)
    key = Subscript(x, indices)
    values = squeeze(values, range(values.rank - len(key.shape))).expand(key.shape)
    values = values.permute([*key.block, *(axis for axis in range(values.rank) if axis not in key.block)])
    order = [*key.axes, *key.others]
    result = scatter(x.permute(order), key.indices, values, add if accumulate else None)
    return result.permute(map(order.index, range(x.rank)))


def _along(dim: int, index: Tensor) -> Write:
    """As `scatter` writes: `index` has an entry for each update."""

    def write(x: Tensor, source: Tensor, update: Update) -> Tensor:
        if index.size == 0:
            return x
        positions = at_least_1d(index)
        updates = extract(source, [0] * source.rank, positions.shape) if source.rank else source
        return ranked_like(
            scatter_along(at_least_1d(x), positions, updates.expand(positions.shape), dim, update), x
        )

    return write


def _slices(dim: int, index: Tensor) -> Write:
    """As `index_add` writes: `index` has an entry for each slice of the updates."""

    def write(x: Tensor, source: Tensor, update: Update) -> Tensor:
        rows = move_axis(at_least_1d(x), dim, 0)
        updates = move_axis(source, dim, 0) if source.rank else source
        result = scatter(rows, [wrap_negative(at_least_1d(index), rows.shape[0])], updates, update)
        return ranked_like(move_axis(result, 0, dim), x)

    return write


def _reduced(write: Write, x: Tensor, source: Tensor, reduce: str, include_self: bool) -> Tensor:
    if include_self and reduce != "mean":
        return write(x, source, _UPDATES[reduce])
    counts = write(full(x.shape, int(include_self), int64), as_tensor(1), add).settled()
    low, high = x.dtype.extremes
    neutral = as_tensor({"prod": 1, "amax": low, "amin": high}.get(reduce, 0), x.dtype)
    result = write(x if include_self else where(counts > 0, neutral, x), source, _UPDATES[reduce])
    if reduce != "mean":
        return result
    return result // maximum(counts, 1) if x.dtype.is_integer else result / maximum(counts, 1)


@rule(aten.scatter)
def scatter_(x: Tensor, dim: int, index: Tensor, source: Operand, *, reduce: str | None = None) -> Tensor:
    return _along(dim, index)(x, as_tensor(source, x.dtype), _UPDATES[reduce])


@rule(aten.scatter_add)
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _along(dim, index)(x, source, add)


@rule(aten.scatter_reduce)
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    return _reduced(_along(dim, index), x, source, reduce, include_self)


@rule(aten.index_reduce)
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    return _reduced(_slices(dim, index), x, source, reduce, include_self)


@rule(aten.index_add)
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand) -> Tensor:
    return _slices(dim, index)(x, source * as_tensor(alpha, x.dtype), add)


@rule(aten.index_copy, aten.index_fill)
def index_copy(x: Tensor, dim: int, index: Tensor, source: Operand) -> Tensor:
    return _slices(dim, index)(x, as_tensor(source, x.dtype), None)


@rule(aten.put)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return _slices(0, flatten(index))(flatten(x), flatten(source), add if accumulate else None).reshape(
        x.shape
    )


@rule(aten.masked_scatter)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = where(mask, True, full(x.shape, False))
    before = cumulate(flatten(mask).to(int64), 0).reshape(mask.shape) - 1
    return where(mask, take(flatten(source), before), x)


@rule(aten.masked_scatter_backward)
def masked_scatter_backward(grad: Tensor, mask: Tensor, shape: Sequence[Dim]) -> Tensor:
    mask = flatten(mask.expand(grad.shape))
    positions = where(mask, cumulate(mask.to(int64), 0) - 1, -1)
    return scatter(flatten(full(shape, 0, grad.dtype)), [positions], flatten(grad)).reshape(shape)


@rule(aten.embedding_dense_backward)
def embedding_backward(grad: Tensor, indices: Tensor, count: Dim, padding: Any, by_frequency: bool) -> Tensor:
    if by_frequency:
        grad = grad / take(scatter(full([count], 0), [indices], as_tensor(1), add), indices)[..., None]
    return scatter(
        full((count, grad.shape[-1]), 0, grad.dtype), [where(indices == padding, -1, indices)], grad, add
    )
