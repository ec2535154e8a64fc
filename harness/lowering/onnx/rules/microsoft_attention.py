"""The attention ops of com.microsoft."""

from __future__ import annotations

import functools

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
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import arange, as_tensor, grid
from harness.lowering.core.dims import Dim, equal, smax
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import minimum, where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten
from harness.lowering.core.normalization import affine, rms_normalize
from harness.lowering.core.slicing import concat, narrow, split, stack
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx import registry
from harness.lowering.onnx.registry import Node

rule = functools.partial(registry.rule, domain="com.microsoft")

_SHARED_BUFFER = "a cache that shares its buffer with the output is not supported"


def _unpadded(mask: Tensor, scores: Tensor) -> Tensor:
    """Which keys take part. A vector holds where each sample ends, and if twice as long, where it starts."""
    batch, _, query, key = grid(scores.shape)
    samples = scores.shape[0]
    match mask.rank:
        case 1:
            start = where(equal(mask.shape[0], 2 * samples), take(mask, batch + samples), 0)
            return (key < take(mask, batch)) & (key >= start)
        case 2:
            return take(mask, batch, key) > 0
        case 3:
            return take(mask, batch, query, key) > 0
        case 4:
            return take(mask, batch, 0, query + (scores.shape[3] - scores.shape[2]), key) > 0
    raise Malformed(f"a mask cannot have rank {mask.rank}")


def _attend(
    qkv: list[Tensor],
    past: list[Tensor],
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    """The result, all keys, all values, and the scores."""
    q, k, v = qkv
    if past:
        k, v = concat([past[0], k], 2), concat([past[1], v], 2)
    scores = masked(similarities(q, k, scale or None), bias)
    if mask is not None:
        scores = where(_unpadded(mask, scores), scores, scores + mask_filter_value)
    if unidirectional:
        scores = windowed(scores, past[0].shape[2] if past else 0, right=0)
    return [merge_heads(weighted_values(attention_weights(scores)[0], v)), k, v, scores.to(q.dtype)]


@rule("Attention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    _past_length: Tensor | None = None,
    *,
    node: Node,
    num_heads: int,
    qkv_hidden_sizes: list[Dim] | None = None,
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor | None]:
    if past_present_share_buffer or do_rotary:
        raise Refuse("do_rotary is not supported" if do_rotary else _SHARED_BUFFER)
    projected = affine(matmul(x, weights), None, bias).settled()
    parts = split(projected, 2, qkv_hidden_sizes or [projected.shape[2] // 3] * 3)
    y, k, v, _ = _attend(
        [split_heads(part, num_heads) for part in parts],
        [] if past is None else [past[0], past[1]],
        mask,
        attention_bias,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )
    return [y, stack([k, v]) if node.wants(1) else None]


@rule("MultiHeadAttention")
def multi_head_attention(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *shared_buffer: Tensor | None,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    if shared_buffer:
        raise Refuse(_SHARED_BUFFER)
    if k is None:  # all three are packed in one
        q, k, v = (flatten(q[:, :, :, part], 2) for part in range(3))
    elif v is None:
        k, v = (flatten(k[:, :, :, part], 2) for part in range(2))
    qkv, start = [q, k, v], q.shape[2] * 0
    for position, x in enumerate(qkv):
        if x.rank == 3:  # else it is a cache: split into heads, and with its bias added
            biased = x if bias is None else x + narrow(bias, 0, start, x.shape[2])
            qkv[position], start = split_heads(biased, num_heads), start + x.shape[2]
    return _attend(
        qkv,
        [] if past_key is None or past_value is None else [past_key, past_value],
        mask,
        attention_bias,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )


def _positions(ids: Tensor, x: Tensor) -> Tensor:
    """A single id is that of the first position."""
    batch, position = grid([x.shape[0], x.shape[2]])
    if ids.rank < 2:
        return ids.scalar() + position
    return take(ids, batch, position) + where(equal(ids.size, 1), position, 0)


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,  # the position ids already say all that it implies
    scale: float = 1.0,  # onnxruntime does not apply it
) -> Tensor:
    half = rotary_embedding_dim // 2 or cos.shape[1]
    heads = split_heads(x, num_heads or x.shape[2] // (2 * half)) if x.rank == 3 else x
    y = rotate(heads, cos, sin, _positions(position_ids, heads), half, bool(interleaved))
    return merge_heads(y).reshape(x.shape) if x.rank == 3 else y


def _cached(past: Tensor | None, new: Tensor, held: Tensor, capacity: Dim) -> Tensor:
    """Each sample's new rows go after the `held` rows that it has."""
    batch, head, row, feature = grid((*new.shape[:2], capacity, new.shape[3]))
    fresh = row - take(held, batch)
    rows = where(fresh < new.shape[2], take(new, batch, head, fresh, feature), 0)
    return (rows if past is None else where(fresh < 0, take(past, batch, head, row, feature), rows)).settled()


@rule("GroupQueryAttention")
def group_query_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_lengths: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 0.0,
    k_norm_epsilon: float = 0.0,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
) -> list[Tensor]:
    if sliding_window_cache or {k_quant_type, v_quant_type} != {"NONE"}:
        raise Refuse("a quantised or sliding cache is not supported")
    if k is None or v is None:
        size = q.shape[2] // (num_heads + 2 * kv_num_heads)
        q, k, v = split(q, 2, [num_heads * size, kv_num_heads * size, kv_num_heads * size])
    q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    if q_norm_weight is not None and k_norm_weight is not None:
        q = affine(rms_normalize(q, 3, q_norm_epsilon or qk_norm_epsilon)[0], q_norm_weight, None).to(v.dtype)
        k = affine(rms_normalize(k, 3, k_norm_epsilon or qk_norm_epsilon)[0], k_norm_weight, None).to(v.dtype)
    lengths = flatten(last_positions).to(int64) + 1
    held = lengths - (minimum(lengths, q.shape[2]) if query_lengths is None else query_lengths)
    if do_rotary:
        if cos is None or sin is None:
            raise Malformed("do_rotary needs cos_cache and sin_cache")
        ids = held[:, None] + arange(q.shape[2]) if position_ids is None else _positions(position_ids, q)
        q, k = (rotate(x, cos, sin, ids, cos.shape[1], bool(rotary_interleaved)) for x in (q, k))
    total = smax(total_length.item(), 0)
    capacity = total if past_key is None else smax(total, past_key.shape[2])
    k, v = _cached(past_key, k, held, capacity), _cached(past_value, v, held, capacity)

    raw = soft_capped(similarities(q, k, scale or None), softcap)
    raw = raw if bias is None else raw + take(bias, *grid(raw.shape))
    scores = masked(raw, raw.iota(3) < per_sample(lengths, raw))
    if causal:
        scores = windowed(scores, per_sample(held, raw), left=max(local_window_size - 1, -1), right=0)
    sink = (
        head_sink[:, None, None] if head_sink is not None else as_tensor(0.0) if smooth_softmax == 1 else None
    )
    weights = attention_weights(scores, sink)[0]
    shown = take(weights if qk_output == 2 else raw, *grid((*raw.shape[:3], total))).to(q.dtype)
    return [merge_heads(weighted_values(weights, v)), k, v, shown]
