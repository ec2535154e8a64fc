"""Scaled dot-product attention, and the fused ops of `nn.MultiheadAttention`'s fast path."""

from __future__ import annotations

from typing import Any

import torch

from harness.lowering.aten.registry import aten, decomposition, rule
from harness.lowering.core.attention import attention_weights, masked, similarities, weighted_values, windowed
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.functions import exp, rsqrt
from harness.lowering.core.layout import squeeze, swap_axes, unflatten
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor


def _scores(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Tensor:
    return windowed(masked(similarities(q, k, scale), mask), right=0 if causal else -1)


@rule(aten._scaled_dot_product_flash_attention_for_cpu)
def flash_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    _dropout: float,
    causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    weights, log_total = attention_weights(_scores(q, k, attn_mask, causal, scale))
    return [weighted_values(weights, v), squeeze(log_total, [3])]


@rule(aten.scaled_dot_product_attention)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    usual = q.rank == k.rank == v.rank == 4 and q.shape[0] == k.shape[0] and k.shape[:2] == v.shape[:2]
    if dropout or not usual or not (enable_gqa or q.shape[1] == k.shape[1]):
        return NotImplemented
    return flash_attention(q, k, v, 0, causal, attn_mask=mask, scale=scale)[0]


@rule(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def flash_attention_backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    log_total: Tensor,
    _dropout: float,
    causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    def to_keys(weights: Tensor, rows: Tensor) -> Tensor:
        each_head = matmul(swap_axes(weights), rows.widened())
        return reduce_sum(unflatten(each_head, 1, [k.shape[1], q.shape[1] // k.shape[1]]), 2)

    weights = exp(_scores(q, k, attn_mask, causal, scale) - log_total[..., None]).settled()
    expected = reduce_sum(grad.widened() * out, -1, keepdims=True)
    factor = rsqrt(as_tensor(q.shape[3], weights.dtype)) if scale is None else scale
    slopes = (weights * (similarities(grad, v, 1) - expected) * factor).settled()
    return [weighted_values(slopes, k), to_keys(slopes, q), to_keys(weights, grad)]


@decomposition(aten._native_multi_head_attention)
def multi_head_attention(
    q: Any,
    k: Any,
    v: Any,
    _size: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    """The mask says which keys are hidden. Type 1 has a row for each sample."""
    projections = zip((q, k, v), weight.chunk(3), bias.chunk(3), strict=True)
    q, k, v = (aten.linear(*parts).unflatten(2, (heads, -1)).transpose(1, 2) for parts in projections)
    scores = q @ k.mT * q.shape[3] ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == 1 and mask.ndim == 2 else mask
        scores = scores.masked_fill(hidden.to(torch.bool), -torch.inf)
    weights = scores.softmax(-1)
    y = aten.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return y, (weights.mean(1) if average_attn_weights else weights) if need_weights else None


@decomposition(aten._transformer_encoder_layer_fwd)
def encoder_layer(x: Any, size: int, heads: int, *rest: Any) -> Any:
    projections, (use_gelu, norm_first, eps), norms, dense = rest[:4], rest[4:7], rest[7:11], rest[11:15]

    def attend(x: Any) -> Any:
        mask, mask_type = (*rest[15:], None, None)[:2]
        return multi_head_attention(x, x, x, size, heads, *projections, mask, False, False, mask_type)[0]  # type: ignore[call-arg]

    def feed_forward(x: Any) -> Any:
        return aten.linear((aten.gelu if use_gelu else aten.relu)(aten.linear(x, *dense[:2])), *dense[2:])

    for block, norm in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(aten.layer_norm(x, [size], *norm, eps))
        else:
            x = aten.layer_norm(x + block(x), [size], *norm, eps)
    return x
