"""Softmax and its relatives."""

from __future__ import annotations

from harness.lowering.core.elementwise import is_inf, rounded, where
from harness.lowering.core.functions import exp, log, log1p
from harness.lowering.core.layout import squeeze
from harness.lowering.core.reduction import Axes, axes_of, reduce, reduce_max, reduce_sum, summands
from harness.lowering.core.tensor import Tensor


def softmax(x: Tensor, axes: Axes = -1) -> Tensor:
    axes = axes_of(x, axes)
    weights = exp(x - reduce_max(x, axes, keepdims=True))
    weights = rounded(weights.widened().settled(), x.dtype)
    return weights / reduce_sum(weights, axes, keepdims=True)


def log_softmax(x: Tensor, axes: Axes = -1) -> Tensor:
    axes = axes_of(x, axes)
    shifted = x - reduce_max(x, axes, keepdims=True)
    # The peak adds exactly 1 to the sum. Leaving it out keeps a probability near 1 from rounding to 1.
    shifted, peaks = shifted.widened(), shifted == 0
    terms = [summands(term, axes) for term in (where(peaks, 0, exp(shifted)), peaks.to(shifted.dtype))]
    rest, count = reduce(terms, axes, [0, 0], lambda a, b: [a[0] + b[0], a[1] + b[1]], keepdims=True)
    return rounded(shifted - log1p((rest + (count - 1)).to(shifted.dtype)), x.dtype)


def log_sum_exp(x: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
    axes = axes_of(x, axes)
    peak = reduce_max(x, axes, keepdims=True)
    peak = where(is_inf(peak), 0, peak)
    result = log(reduce_sum(exp(x - peak), axes, keepdims=True)) + peak
    return result if keepdims else squeeze(result, axes)
