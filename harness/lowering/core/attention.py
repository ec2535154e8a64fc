"""The steps of attention, on tensors shaped `(batch, heads, positions, features)`."""

from __future__ import annotations

import math

from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim, same_dim, smax
from harness.lowering.core.dtypes import bool_
from harness.lowering.core.elementwise import maximum, where
from harness.lowering.core.functions import exp, log, rsqrt, tanh
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten, swap_axes, unflatten, with_shape
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed


def split_heads(x: Tensor, heads: Dim | None) -> Tensor:
    """Reshapes `(batch, positions, heads * features)` to `(batch, heads, positions, features)`."""
    if heads is None or (isinstance(heads, int) and heads < 1):
        raise Malformed("an input of rank 3 needs a positive number of heads")
    return swap_axes(unflatten(x, 2, [heads, x.shape[2] // heads]), 1, 2)


def merge_heads(x: Tensor) -> Tensor:
    return flatten(swap_axes(x, 1, 2), 2)


def _grouped_matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product in which `b` has fewer heads than `a`.

    Each head of `b` serves a run of heads of `a`. Their rows are stacked, so that `b` is not repeated.
    """
    batch, heads, rows, inner = a.shape
    batch, groups = same_dim(batch, b.shape[0]), b.shape[1]
    b = with_shape(b.widened(), (batch, *b.shape[1:]))
    stacked = a.widened().reshape((batch, groups, heads // smax(groups, 1) * rows, inner))
    return matmul(stacked, b).reshape((a.shape[0], heads, rows, b.shape[3]))


def similarities(query: Tensor, key: Tensor, scale: Operand | None = None) -> Tensor:
    """The scaled product of every query and key, in the type that arithmetic is done in."""
    product = _grouped_matmul(query, swap_axes(key))
    return product * (rsqrt(as_tensor(query.shape[3], product.dtype)) if scale is None else scale)


def weighted_values(weights: Tensor, value: Tensor) -> Tensor:
    return _grouped_matmul(weights, value).to(value.dtype)


def soft_capped(scores: Tensor, cap: float) -> Tensor:
    return cap * tanh(scores / cap) if cap > 0 else scores


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Applies a mask to scores. A bool mask says which keys take part, and any other is added."""
    if mask is None:
        return scores
    mask = mask.expand(scores.shape)
    return where(mask, scores, -math.inf) if mask.dtype == bool_ else scores + mask


def windowed(scores: Tensor, offset: Operand = 0, *, left: int = -1, right: int = -1) -> Tensor:
    """Hides the keys outside a window.

    Query i sees so many keys to each side of key `i + offset`. -1 is no limit; `right=0` is causal.
    """
    ahead = scores.iota(-1) - scores.iota(-2) - offset
    scores = scores if left < 0 else masked(scores, ahead >= -left)
    return scores if right < 0 else masked(scores, ahead <= right)


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """One value for each index of axis 0, spread over `like`."""
    return take(flatten(values), like.iota(0))


def attention_weights(scores: Tensor, sink: Operand | None = None) -> tuple[Tensor, Tensor]:
    """A softmax that gives zeros to a query that sees no key, and the logarithm of its denominator.

    `sink` is the score of one more key, whose value is zero.
    """
    scores = scores.widened().settled()
    peak = reduce_max(scores, -1, keepdims=True)
    peak = where(peak == -math.inf, 0, peak) if sink is None else maximum(peak, sink)
    weights = exp(scores - peak)
    total = reduce_sum(weights, -1, keepdims=True)
    total = where(total == 0, 1, total) if sink is None else total + exp(sink - peak)
    return weights / total, peak + log(total)


def rotate(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, half: Dim, interleaved: bool
) -> Tensor:
    """Rotary embedding of the first `2 * half` features. Pairs are neighbours, or else `half` apart.

    The tables are indexed by `positions[batch, position]`, or without those by batch and position themselves.
    """
    batch, head, position, feature = grid(x.shape)
    second = (feature & 1) == 1 if interleaved else feature >= half
    step: Dim = 1 if interleaved else half
    angle = feature >> 1 if interleaved else where(second, feature - half, feature)
    row = [batch, position] if positions is None else [take(positions, batch, position)]
    partner = take(x, batch, head, position, where(second, feature - step, feature + step)).widened()
    turned = x * take(cos, *row, angle) + where(second, partner, -partner) * take(sin, *row, angle)
    return where(feature < 2 * half, turned, x).to(x.dtype)
