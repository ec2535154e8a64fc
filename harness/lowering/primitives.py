"""What a user's own rules may build on. docs/custom-ops.md lists these names.

They are public, so none may go away or change its meaning. The rest of `core` may change, which is why the
functions with many options are defined here, in front of it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from harness.lowering.core import control, convolution, dims, ordering, pooling, reduction, slicing, sliding
from harness.lowering.core import scatter as scattering
from harness.lowering.core.builder import current
from harness.lowering.core.casts import bitcast
from harness.lowering.core.contraction import einsum, matmul
from harness.lowering.core.creation import arange, constant, full, grid
from harness.lowering.core.dtypes import DType, dtype_named
from harness.lowering.core.elementwise import add, clip, is_nan, maximum, minimum, where
from harness.lowering.core.functions import (
    cos,
    erf,
    exp,
    floor,
    log,
    power,
    round_even,
    sigmoid,
    sin,
    sqrt,
    tanh,
)
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.reduction import mean, reduce_max, reduce_min, reduce_sum
from harness.lowering.core.slicing import concat, pad, stack
from harness.lowering.core.softmax import softmax
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Refuse

__all__ = [
    "DType", "Dim", "Refuse", "Tensor", "arange", "argmax", "argsort", "average_pool", "bitcast", "clip",
    "concat", "cond", "constant", "convolve", "convolve_transposed", "cos", "cumulate", "dtype_named",
    "einsum", "erf", "exp", "floor", "full", "grid", "insert", "is_nan", "iterate", "log", "loop", "matmul",
    "max_pool", "maximum", "mean", "minimum", "pad", "patches", "power", "reduce_max", "reduce_min",
    "reduce_sum", "repeat", "require", "round_even", "scatter", "scatter_along", "search_sorted", "sigmoid",
    "sin", "size_equal", "size_max", "size_min", "softmax", "sqrt", "stack", "take", "take_along", "tanh",
    "true_positions", "where",
]  # fmt: skip

Dim: TypeAlias = int | dims.Sym  # a size, which may be known only at run time

_Steps = int | Sequence[int]
_Padding = Dim | Sequence[Dim | Sequence[Dim]]
_Combine = Callable[[Tensor, Tensor], Tensor]


def _window(sizes: Sequence[Dim], strides: _Steps, padding: _Padding, dilations: _Steps) -> sliding.Window:
    def per_axis(value: Any, count: int = len(sizes)) -> list[Any]:
        return list(value) if isinstance(value, Sequence) else [value] * count

    pairs = [per_axis(width, 2) for width in per_axis(padding)]
    before, after = [width for width, _ in pairs], [width for _, width in pairs]
    return sliding.window_of(sizes, per_axis(strides), per_axis(dilations), before, after)


def convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    strides: _Steps = 1,
    padding: _Padding = 0,
    dilations: _Steps = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves `x`, shaped `(batch, channels, *space)`, with `(filters, channels // groups, *window)`.

    Here and in the pools, an option is one number for all spatial axes, or a list with an item for each.
    An item of `padding` may be a pair: the widths before and after.
    """
    window = _window(weights.shape[2:], strides, padding, dilations)
    return convolution.convolve(x, weights, bias, window, groups)


def convolve_transposed(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    strides: _Steps = 1,
    padding: _Padding = 0,
    dilations: _Steps = 1,
    groups: int = 1,
    lengths: Sequence[Dim] | None = None,
) -> Tensor:
    """The transposed convolution. `weights` is `(channels, filters // groups, *window)`.

    `lengths` are the spatial sizes of the result; by default, the least that the windows cover.
    """
    window = _window(weights.shape[2:], strides, padding, dilations)
    lengths = lengths or [slide.covered(size) for slide, size in zip(window, x.shape[2:], strict=True)]
    return convolution.convolve_transposed(x, weights, bias, window, lengths, groups)


def max_pool(
    x: Tensor, sizes: Sequence[Dim], *, strides: _Steps = 1, padding: _Padding = 0, dilations: _Steps = 1
) -> Tensor:
    """The largest element of each window over the last `len(sizes)` axes. Padding never wins."""
    return pooling.max_pool(x, _window(sizes, strides, padding, dilations))


def average_pool(
    x: Tensor, sizes: Sequence[Dim], *, strides: _Steps = 1, padding: _Padding = 0, dilations: _Steps = 1
) -> Tensor:
    """The mean of each window over the last `len(sizes)` axes. Padding does not count; to count it, `pad`."""
    return pooling.average_pool(x, _window(sizes, strides, padding, dilations), with_padding=False)


def patches(
    x: Tensor, sizes: Sequence[Dim], *, strides: _Steps = 1, padding: _Padding = 0, dilations: _Steps = 1
) -> Tensor:
    """Every window over the last axes, shaped `(*leading axes, *window counts, *sizes)`. Padding is zeros.

    Reduce the last axes of the result to get a pool of your own.
    """
    return sliding.patches(x, _window(sizes, strides, padding, dilations))


def scatter(x: Tensor, indices: Sequence[Tensor], updates: Tensor, combine: _Combine | None = None) -> Tensor:
    """A copy of `x` after `x[*indices] = updates`, with one index tensor for each of its first axes.

    With `combine`, an element becomes `combine(old, update)`. Updates of one element apply in their order.
    An index that is negative or too large is ignored.
    """
    return scattering.scatter(x, indices, updates, combine)


def scatter_along(
    x: Tensor, index: Tensor, updates: Tensor, axis: int, combine: _Combine | None = None
) -> Tensor:
    """`scatter` as the inverse of `take_along`: `index` has each update's position on `axis`."""
    return scattering.scatter_along(x, index, updates, axis, combine)


def insert(x: Tensor, block: Tensor, starts: Sequence[Dim]) -> Tensor:
    """A copy of `x` with `block` written from the position `starts` on. The block must fit."""
    return slicing.insert(x, block, starts)


def argsort(x: Tensor, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The indices that sort `x`; `take_along` applies them. Ties keep their order, and NaN is the largest."""
    return ordering.argsort(x, axis, descending=descending)


def argmax(x: Tensor, axis: int = -1, *, keepdims: bool = False) -> Tensor:
    """The index of the first largest element along `axis`. NaN is the largest."""
    return reduction.best(x, x.iota(axis), axis, keepdims=keepdims)[1]


def search_sorted(ordered: Tensor, values: Tensor, *, right: bool = False) -> Tensor:
    """Where each value would go in the ascending last axis of `ordered`: before its equals, or `right`."""
    return ordering.search_sorted(ordered, values, right=right)


def cumulate(x: Tensor, axis: int, combine: _Combine = add) -> Tensor:
    """The running sum along `axis`, or the running result of another associative `combine`."""
    return ordering.cumulate(x, axis, combine)


def true_positions(mask: Tensor) -> Tensor:
    """The indices at which a bool vector is true. The length of the result is known only at run time."""
    return ordering.true_positions(mask)


def cond(
    condition: Tensor | Dim, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
) -> list[Any]:
    """Runs one of two functions, chosen by a bool tensor of one element or by a comparison of sizes.

    Each returns a list of tensors and sizes. Their types and ranks must agree, and their shapes need not.
    """
    return control.cond(condition, then, otherwise)


def loop(
    state: Sequence[Tensor | Dim], condition: Callable[..., Tensor | Dim], body: Callable[..., Sequence[Any]]
) -> list[Any]:
    """`while condition(*state): state = body(*state)`, for a list of tensors and sizes. Gives the last state.

    Shapes may change from step to step, but types and ranks may not. Python may call `body` several times.
    """
    return control.loop(state, condition, body)


def repeat(count: Dim, state: Sequence[Tensor | Dim], body: Callable[..., Sequence[Any]]) -> list[Any]:
    """`for i in range(count): state = body(i, *state)`, as a `loop`. Nothing is unrolled."""
    return control.repeat(count, state, body)


def iterate(
    shape: Sequence[Dim],
    state: Sequence[Operand],
    condition: Callable[..., Tensor],
    body: Callable[..., Sequence[Operand]],
) -> list[Tensor]:
    """A `loop` that each element of `shape` runs for itself, inside one kernel: a search or a series.

    The state is broadcast to `shape`. Use it only elementwise, and as an index in `take`.
    """
    return control.iterate(tuple(shape), state, condition, body)


def size_min(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes. Python's `min` cannot compare sizes that are known only at run time."""
    return dims.smin(a, b)


def size_max(a: Dim, b: Dim) -> Dim:
    """The larger of two sizes."""
    return dims.smax(a, b)


def size_equal(a: Dim, b: Dim) -> Dim:
    """1 if two sizes are equal at run time, else 0. `a == b` says only whether that is known already."""
    return dims.equal(a, b)


def require(condition: Tensor | Dim, message: str) -> None:
    """Fails with `message` if the condition is false: now if that is known, or else when the module runs."""
    current().require(condition.item() if isinstance(condition, Tensor) else condition, message)
