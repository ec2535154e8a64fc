"""Attention and rotary embedding."""

from __future__ import annotations

import math

from harness.lowering.core.attention import (
    attention_weights,
    masked,
    merge_heads,
    per_sample,
    rotate,
    similarities,
    soft_capped,
    split_heads,
    weighted_values,
    windowed,
)
from harness.lowering.core.creation import grid
from harness.lowering.core.dtypes import bool_, float64
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take
from harness.lowering.core.slicing import concat
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.protos import precision_of
from harness.lowering.onnx.registry import rule


def _padded_mask(mask: Tensor, scores: Tensor) -> Tensor:
    """A mask that is shorter than the keys hides the rest of them."""
    if mask.rank == 0 or mask.shape[-1] == scores.shape[-1]:
        return mask
    points = grid((*mask.shape[:-1], scores.shape[-1]))
    return where(
        points[-1] < mask.shape[-1], take(mask, *points), False if mask.dtype == bool_ else -math.inf
    )


@rule("Attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Tensor]:
    if (past_key is None) != (past_value is None):
        raise Malformed("past_key and past_value must be given together")
    if not q.rank == k.rank == v.rank in (3, 4) or qk_matmul_output_mode not in range(4):
        raise Malformed("Q, K and V must all have rank 3 or 4, and qk_matmul_output_mode must be 0 to 3")
    packed = q.rank == 3
    if packed:
        q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    offset: Operand = 0
    if past_key is not None and past_value is not None:
        k, v, offset = concat([past_key, k], 2), concat([past_value, v], 2), past_key.shape[2]

    raw = similarities(q, k, scale)
    capped = soft_capped(raw, softcap)
    scores = capped if mask is None else masked(capped, _padded_mask(mask, raw))
    if nonpad_kv_seqlen is not None:
        length = per_sample(nonpad_kv_seqlen, scores)
        scores, offset = masked(scores, scores.iota(3) < length), length - q.shape[2]
    scores = windowed(scores, offset, left=left_window_size, right=0 if is_causal else right_window_size)
    double = softmax_precision is not None and precision_of(softmax_precision) == float64
    weights = attention_weights(scores.to(float64) if double else scores)[0].to(raw.dtype)
    y = weighted_values(weights, v if v.dtype == q.dtype else v.widened()).to(q.dtype)
    shown = (raw, capped, scores, weights)[qk_matmul_output_mode]
    return [merge_heads(y) if packed else y, k, v, shown.to(q.dtype)]


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = split_heads(x, num_heads) if x.rank == 3 else x
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    y = rotate(heads, cos, sin, position_ids, half, bool(interleaved))
    return merge_heads(y).reshape(x.shape) if x.rank == 3 else y
