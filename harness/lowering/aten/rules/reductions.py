"""Reductions and running reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from harness.lowering.aten.conventions import at_least_1d, ranked_like, reduced_axes
from harness.lowering.aten.registry import aten, prims, rule
from harness.lowering.core import complex_functions, ordering, reduction
from harness.lowering.core.casts import bitcast
from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import product
from harness.lowering.core.dtypes import DType, bool_, float64, int32, int64
from harness.lowering.core.elementwise import (
    add,
    imag,
    is_inf,
    is_nan,
    make_complex,
    maximum,
    multiply,
    real,
    where,
)
from harness.lowering.core.functions import cos, exp, log, sin, sqrt
from harness.lowering.core.indexing import ravel_index
from harness.lowering.core.layout import squeeze
from harness.lowering.core.powers import power
from harness.lowering.core.reduction import reduce_max, reduce_min, reduce_sum
from harness.lowering.core.softmax import log_sum_exp
from harness.lowering.core.tensor import Operand, Tensor

Dims: TypeAlias = int | Sequence[int] | None


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dim=None, keepdim=False: function(x, reduced_axes(x, dim), keepdims=keepdim)


def _on_parts(function: Callable[..., Sequence[Tensor]], z: Tensor, op: Callable[..., Tensor]) -> Tensor:
    """A reduction or a scan of complex numbers, carried as pairs of reals, which every target takes."""

    def combine(a: Sequence[Tensor], b: Sequence[Tensor]) -> list[Tensor]:
        merged = op(make_complex(*a), make_complex(*b))
        return [real(merged), imag(merged)]

    return make_complex(*function([real(z), imag(z)], combine))


def _product(x: Tensor, axes: list[int], *, keepdims: bool) -> Tensor:
    if not x.dtype.is_complex:
        return reduction.reduce_prod(x, axes, keepdims=keepdims)
    return _on_parts(
        lambda parts, op: reduction.reduce(parts, axes, [1, 0], op, keepdims=keepdims), x, multiply
    )


def _sum(x: Tensor, axes: list[int], *, keepdims: bool) -> Tensor:
    return (reduce_max if x.dtype == bool_ else reduce_sum)(x, axes, keepdims=keepdims)


def _log_sum_exp(x: Tensor, axes: list[int], *, keepdims: bool) -> Tensor:
    if not x.dtype.is_complex:
        return log_sum_exp(x, axes, keepdims=keepdims)
    peak = reduce_max(real(x), axes, keepdims=True)
    peak = where(is_inf(peak), 0, peak)
    result = complex_functions.log(reduce_sum(complex_functions.exp(x - peak), axes, keepdims=True)) + peak
    return result if keepdims else squeeze(result, axes)


rule(aten.sum, promote=True)(_reduction(_sum))
rule(aten.prod, promote=True)(_reduction(_product))
rule(aten.mean, promote=True)(_reduction(reduction.mean))
rule(aten.logsumexp, promote=True)(_reduction(_log_sum_exp))
rule(aten.amax, aten.max.default)(_reduction(reduce_max))
rule(aten.amin, aten.min.default)(_reduction(reduce_min))


def _exactly(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For the ops to which an empty list means no axes."""

    def apply(x: Tensor, dim: Dims = None, keepdim: bool = False, *, output_dtype: Any = None) -> Tensor:
        return function(x, [] if dim == [] else reduced_axes(x, dim), keepdims=keepdim)

    return apply


rule(aten.any, aten._is_any_true)(_exactly(lambda x, *a, **k: reduce_max(x.to(bool_), *a, **k)))
rule(aten.all, aten._is_all_true)(_exactly(lambda x, *a, **k: reduce_min(x.to(bool_), *a, **k)))
rule(prims.sum)(_exactly(_sum))
rule(prims.prod)(_exactly(_product))
rule(prims.amax)(_exactly(reduce_max))
rule(prims.amin)(_exactly(reduce_min))


def _extreme(largest: bool) -> Callable[..., list[Tensor]]:
    def apply(x: Tensor, dim: int | None, keepdim: bool) -> list[Tensor]:
        index = x.iota(dim) if dim is not None and x.rank else ravel_index(grid(x.shape), x.shape)
        return reduction.best(x, index, reduced_axes(x, dim), largest=largest, keepdims=keepdim)

    return apply


rule(aten.max.dim)(_extreme(True))
rule(aten.min.dim)(_extreme(False))
rule(aten.argmax)(lambda *args: _extreme(True)(*args)[1])
rule(aten.argmin)(lambda *args: _extreme(False)(*args)[1])


def _squared_size(x: Tensor) -> Tensor:
    return real(x) * real(x) + imag(x) * imag(x) if x.dtype.is_complex else x * x


@rule(aten.var_mean.correction)
def var_mean(x: Tensor, dim: Dims, *, correction: Operand | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    axes, x = reduced_axes(x, dim), x.widened()
    centre = reduction.mean(x, axes, keepdims=True)
    squares = reduce_sum(_squared_size(x - centre), axes, keepdims=keepdim)
    count = as_tensor(product(x.shape[axis] for axis in axes), squares.dtype)
    freedom = count - as_tensor(1 if correction is None else correction, squares.dtype)
    return squares / maximum(freedom, 0), centre if keepdim else squeeze(centre, axes)


@rule(aten.std_mean.correction)
def std_mean(x: Tensor, dim: Dims, **options: Any) -> tuple[Tensor, Tensor]:
    variance, centre = var_mean(x, dim, **options)
    return sqrt(variance), centre


rule(aten.var.correction)(lambda *args, **options: var_mean(*args, **options)[0])
rule(aten.std.correction)(lambda *args, **options: std_mean(*args, **options)[0])


@rule(aten.linalg_vector_norm, aten.norm.ScalarOpt_dim, aten.norm.ScalarOpt_dim_dtype)
@rule(aten.norm.Scalar, aten.norm.ScalarOpt_dtype)
def vector_norm(
    x: Tensor, order: float | None, dim: Dims = None, keepdim: bool = False, *, result: DType
) -> Tensor:
    axes, size = reduced_axes(x, dim), abs(x.widened()).to(result.compute)
    if order is None or order == 2:
        return sqrt(reduce_sum(size * size, axes, keepdims=keepdim))
    if abs(order) == math.inf:
        return (reduce_max if order > 0 else reduce_min)(size, axes, keepdims=keepdim)
    if order == 0:
        return reduce_sum((size != 0).to(size.dtype), axes, keepdims=keepdim)
    return power(reduce_sum(power(size, order), axes, keepdims=keepdim), 1 / order)


def _running(op: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, dim: int) -> Tensor:
        if not x.rank:
            return x
        if x.dtype.is_complex:
            return _on_parts(lambda parts, combine: ordering.scan(parts, dim, combine), x, op)
        return ordering.cumulate(x, dim, op)

    return apply


rule(aten.cumsum, promote=True)(_running(add))
rule(aten.cumprod, promote=True)(_running(multiply))


@rule(aten.logcumsumexp, aten._logcumsumexp)
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Carries the running maximum and the sum relative to it, so that a large result is rounded only once."""
    if not x.rank:
        return x

    def combine(earlier: Sequence[Tensor], later: Sequence[Tensor]) -> list[Tensor]:
        peak = maximum(earlier[0], later[0])
        first, second = (where(part[0] == peak, 1, exp(part[0] - peak)) for part in (earlier, later))
        return [peak, *(a * first + b * second for a, b in zip(earlier[1:], later[1:], strict=True))]

    x = x.widened()
    units = [cos(imag(x)), sin(imag(x))] if x.dtype.is_complex else [full(x.shape, 1, x.dtype)]
    peak, *total = ordering.scan([real(x), *units], dim, combine)
    return peak + (complex_functions.log(make_complex(*total)) if x.dtype.is_complex else log(*total))


def _running_extreme(largest: bool) -> Callable[..., list[Tensor]]:
    """NaN wins, and a tie goes to the later element."""

    def combine(earlier: Sequence[Tensor], later: Sequence[Tensor]) -> list[Tensor]:
        a, b = earlier[0], later[0]
        wins = is_nan(b) | (b >= a if largest else b <= a)
        return [where(wins, new, old) for old, new in zip(earlier, later, strict=True)]

    def apply(x: Tensor, dim: int) -> list[Tensor]:
        wide = at_least_1d(x.to(int32) if x.dtype == bool_ else x.widened())
        return [ranked_like(y, x) for y in ordering.scan([wide, wide.iota(dim)], dim, combine)]

    return apply


rule(aten.cummax.default)(_running_extreme(True))
rule(aten.cummin.default)(_running_extreme(False))


@rule(aten.hash_tensor)
def hash_tensor(x: Tensor, dim: Dims, *, keepdim: bool, mode: int) -> Tensor:
    """The exclusive or of the elements' bits, at a width of 64."""
    bits = bitcast(x.to(float64), int64) if x.dtype.is_float else x.to(int64)
    return reduction.reduce([bits], reduced_axes(x, dim), [0], lambda a, b: [a[0] ^ b[0]], keepdims=keepdim)[
        0
    ]
