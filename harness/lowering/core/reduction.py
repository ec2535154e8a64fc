"""Reductions. Small floats accumulate in float32, and long sums in float64."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from harness.lowering.core import folding, kernel
from harness.lowering.core.builder import workaround
from harness.lowering.core.creation import full
from harness.lowering.core.dims import is_static, product
from harness.lowering.core.dtypes import bool_, float32, float64, int32
from harness.lowering.core.elementwise import (
    add,
    imag,
    is_nan,
    make_complex,
    maximum,
    minimum,
    multiply,
    real,
    rounded,
    where,
)
from harness.lowering.core.layout import distinct_axes, unsqueeze
from harness.lowering.core.nodes import Variable
from harness.lowering.core.tensor import Tensor

Axes: TypeAlias = int | Iterable[int] | None  # None: all
Combine: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]

_FOLDED_STEPS = 64
_SHORT_SUM = 1024


def axes_of(x: Tensor, axes: Axes) -> list[int]:
    if axes is None:
        return list(range(x.rank))
    return sorted(distinct_axes([axes] if isinstance(axes, int) else axes, x.rank))


def reduce(
    tensors: Sequence[Tensor], axes: Axes, initial: Sequence[Any], combine: Combine, *, keepdims: bool = False
) -> list[Tensor]:
    """Reduces tensors of one shape together, from the identities `initial`.

    `combine(accumulators, elements)` is elementwise; the compiler may apply it in any order.
    """
    shape, reduced = tensors[0].shape, axes_of(tensors[0], axes)
    kept = tuple(dim for axis, dim in enumerate(shape) if axis not in reduced)
    sizes = [shape[axis] for axis in reduced]
    steps = product(sizes)
    results: Sequence[Tensor] = [
        full(kept, value, x.dtype) for value, x in zip(initial, tensors, strict=True)
    ]
    foldable = (
        is_static(steps) and int(steps) <= _FOLDED_STEPS and folding.fold_all(list(tensors)) is not None
    )
    if steps in (0, 1) or foldable:
        for point in np.ndindex(*map(int, sizes)) if steps != 0 else ():
            key = tuple(point[reduced.index(a)] if a in reduced else slice(None) for a in range(len(shape)))
            results = combine(results, [x[key] for x in tensors])
        results = [x.settled() for x in results] if foldable else results  # or each term is an operand
    elif 0 not in kept:
        results = _reduce(tensors, reduced, initial, combine)
    return [unsqueeze(x, reduced) if keepdims else x for x in results]


def _reduce(
    tensors: Sequence[Tensor], reduced: list[int], initial: Sequence[Any], combine: Combine
) -> list[Tensor]:
    shape = tensors[0].shape
    kept = tuple(dim for axis, dim in enumerate(shape) if axis not in reduced)
    body = kernel.Kernel(shape, reduced)
    left, right = ([Tensor(Variable(), (), x.dtype) for x in tensors] for _ in range(2))
    body.bind(right, [body.element(x, body.point) for x in tensors])
    outputs = [kernel.filled(kept, value, x.dtype) for value, x in zip(initial, tensors, strict=True)]
    body.bind(left, body.accumulators(outputs))
    values = body.finish([body.element(x, ()) for x in combine(left, right)], outputs)
    results = [Tensor.of(value, kept, x.dtype) for value, x in zip(values, tensors, strict=True)]
    may_be_transposed = len(results) > 1 and len(kept) > 1 and workaround("paired-results")
    if may_be_transposed or (kept and workaround("o3-reductions")):
        return [Tensor.of(kernel.unfused(x), (1, *kept), x.dtype)[0] for x in results]
    return results


def _simple(
    x: Tensor, axes: Axes, initial: Any, op: Callable[[Tensor, Tensor], Tensor], keepdims: bool
) -> Tensor:
    wide = x.to(int32) if x.dtype == bool_ else x.widened()
    [result] = reduce([wide], axes, [initial], lambda a, b: [op(a[0], b[0])], keepdims=keepdims)
    return rounded(result, x.dtype)


def summands(x: Tensor, axes: Axes) -> Tensor:
    """`x` in the type in which to add it up along `axes`.

    A compiler adds in order, so the error grows with the count: 2**25 float32 ones would give 2**24.
    """
    count, wide = product(x.shape[axis] for axis in axes_of(x, axes)), x.widened()
    short = is_static(count) and int(count) <= _SHORT_SUM
    return wide.to(float64) if wide.dtype == float32 and not short and workaround("long-sums") else wide


def reduce_sum(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    if x.dtype.is_complex:
        summed = functools.partial(reduce_sum, axes=axes_of(x, axes), keepdims=keepdims)
        return make_complex(summed(real(x)), summed(imag(x)))
    axes = axes_of(x, axes)
    if (wide := summands(x, axes)).dtype != x.widened().dtype:
        return rounded(_simple(wide, axes, 0, add, keepdims).to(float32), x.dtype)
    return _simple(x, axes, 0, add, keepdims)


def reduce_prod(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _simple(x, axes, 1, multiply, keepdims)


def reduce_max(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element along `axes`. On bool, that is "any"."""
    return _simple(x, axes, x.dtype.extremes[0], maximum, keepdims)


def reduce_min(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element along `axes`. On bool, that is "all"."""
    return _simple(x, axes, x.dtype.extremes[1], minimum, keepdims)


def mean(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    axes = axes_of(x, axes)
    return reduce_sum(x, axes, keepdims=keepdims) / product(x.shape[axis] for axis in axes)


def best(
    x: Tensor, index: Tensor, axes: Axes, *, largest: bool = True, last: bool = False, keepdims: bool = False
) -> list[Tensor]:
    """The largest or smallest element, and what `index` holds there.

    NaN wins, and a tie goes to the lowest index (with `last`, the highest). Elements whose index is negative,
    such as padding, do not count.
    """
    wide = x.to(int32) if x.dtype == bool_ else x.widened()

    def combine(held: Sequence[Tensor], new: Sequence[Tensor]) -> list[Tensor]:
        (a, i), (b, j) = held, new
        beats, ties = b > a if largest else b < a, b == a
        if x.dtype.is_float:
            beats, ties = beats | (is_nan(b) & ~is_nan(a)), ties | (is_nan(a) & is_nan(b))
        wins = (j >= 0) & ((i < 0) | beats | (ties & (j > i if last else j < i)))
        return [where(wins, b, a), where(wins, j, i)]

    initial = [wide.dtype.extremes[not largest], -1]
    value, position = reduce([wide, index.expand(x.shape)], axes, initial, combine, keepdims=keepdims)
    return [rounded(value, x.dtype), position]
