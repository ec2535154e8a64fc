"""The com.microsoft attention ops for decoders, whose samples each fill a cache to a length of their own."""

from __future__ import annotations

import functools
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
)
from harness.lowering.core.creation import arange, as_tensor, grid
from harness.lowering.core.dims import Dim, equal, smax
from harness.lowering.core.dtypes import DType, float32, int4, int32, int64, uint8
from harness.lowering.core.elementwise import maximum, minimum, remainder, where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten
from harness.lowering.core.normalization import affine, rms_normalize
from harness.lowering.core.quantization import quantize, read_codes
from harness.lowering.core.reduction import reduce_max
from harness.lowering.core.slicing import pad, split
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx import registry

rule = functools.partial(registry.rule, domain="com.microsoft")


def _heads(q: Tensor, k: Tensor | None, v: Tensor | None, count: int, kv_count: int) -> list[Tensor]:
    if k is None or v is None:  # all three are packed in one
        size = q.shape[2] // (count + 2 * kv_count)
        q, k, v = split(q, 2, [count * size, kv_count * size, kv_count * size])
    return [split_heads(q, count), split_heads(k, kv_count), split_heads(v, kv_count)]


def _rotated(x: Tensor, cos: Tensor | None, sin: Tensor | None, ids: Tensor, interleaved: int) -> Tensor:
    if cos is None or sin is None:
        raise Malformed("do_rotary needs cos_cache and sin_cache")
    return rotate(x, cos, sin, ids, cos.shape[1], bool(interleaved))


def _cached(past: Tensor | None, new: Tensor, held: Tensor, added: Tensor | Dim, capacity: Dim) -> Tensor:
    """Each sample's `held` rows, then `added` new ones, then zeros."""
    batch, head, row, feature = grid((*new.shape[:2], capacity, new.shape[3]))
    fresh = row - take(held, batch)
    inside = fresh < (take(added, batch) if isinstance(added, Tensor) else added)
    rows = where(inside, take(_readable(new), batch, head, fresh, feature), 0)
    past = None if past is None else _readable(past)
    return (rows if past is None else where(fresh < 0, take(past, batch, head, row, feature), rows)).settled()


def _readable(x: Tensor) -> Tensor:
    """With a row of zeros if it turns out to have none, since `take` reads even what `where` discards."""
    return x if isinstance(x.shape[2], int) else pad(x, [0] * 4, [0, 0, equal(x.shape[2], 0), 0])


def _scale_for(scale: Tensor | None, x: Tensor) -> Tensor:
    """One for the whole cache, or one for each head and feature."""
    if scale is None:
        raise Malformed("a quantised cache needs k_scale and v_scale")
    return take(flatten(scale), x.iota(1) * x.shape[3] + x.iota(3))


def _encoded(x: Tensor, scale: Tensor | None, dtype: DType) -> Tensor:
    """As a cache of this type holds it. A uint8 has two codes of four bits, each with 8 added."""
    steps = x.to(float32) / _scale_for(scale, x)
    if dtype != uint8:
        return quantize(steps, None, dtype)
    codes = (quantize(steps, None, int4).to(int32) + 8).settled()
    return (codes[..., ::2] | codes[..., 1::2] << 4).to(uint8)


def _decoded(cache: Tensor, scale: Tensor | None) -> Tensor:
    if cache.dtype == uint8:
        cache = read_codes(cache, grid((*cache.shape[:3], 2 * cache.shape[3])), 4) - 8
    return cache.to(float32) * _scale_for(scale, cache)


def _evicted(length: Tensor, capacity: Dim, window: int) -> Tensor:
    """How many positions a sliding cache has dropped: each time, its slack and one more."""
    step = smax(capacity - window + 1, 1)
    return (maximum(length - capacity, 0) + (step - 1)) / step * step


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
    kv_cache_bit_width: int = 0,  # the type of the cache says the same
) -> list[Tensor]:
    """Keys and values of no positions add nothing: the cache is another layer's, and already holds them."""
    q, k, v = _heads(q, k, v, num_heads, kv_num_heads)
    if (q_norm_weight is None) != (k_norm_weight is None) or (local_window_size >= 0 and not causal):
        raise Malformed("q_norm_weight and k_norm_weight go together, and a local window needs causal=1")
    if q_norm_weight is not None:
        q = affine(rms_normalize(q, 3, q_norm_epsilon or qk_norm_epsilon)[0], q_norm_weight, None).to(v.dtype)
        k = affine(rms_normalize(k, 3, k_norm_epsilon or qk_norm_epsilon)[0], k_norm_weight, None).to(v.dtype)
    total, steps = smax(total_length.item(), 0), q.shape[2]
    lengths = flatten(last_positions).to(int64) + 1
    first = lengths - (
        minimum(lengths, steps) if query_lengths is None else query_lengths
    )  # query's position
    if do_rotary:
        ids = first[:, None] + arange(steps)
        if position_ids is not None:  # a first prompt counts on from the very first id, in every sample
            prompt = equal(total, steps) if query_lengths is None else 0
            ids = where(prompt, take(position_ids, 0, 0) + ids.iota(1), take(position_ids, *grid(ids.shape)))
        q, k = (_rotated(x, cos, sin, ids, rotary_interleaved) for x in (q, k))

    held = where(equal(k.shape[2], 0), lengths, first)
    capacity = total if past_key is None else smax(total, past_key.shape[2])
    dropped = lengths * 0
    if sliding_window_cache:
        if past_key is None or local_window_size < 1:
            raise Malformed("a sliding cache needs past_key and local_window_size")
        capacity, dropped = past_key.shape[2] + steps, _evicted(held, past_key.shape[2], local_window_size)

    def update(past: Tensor | None, new: Tensor, kind: str, step: Tensor | None) -> tuple[Tensor, Tensor]:
        """The rows to attend to, and the cache to hand on."""
        if kind != "NONE":
            if past is None:
                raise Malformed("a quantised cache needs past_key and past_value")
            new = _encoded(new, step, past.dtype)
        added = new.shape[2] if query_lengths is None else query_lengths
        rows = present = _cached(past, new, held - dropped, added, capacity)
        if sliding_window_cache and past is not None:
            shift = _evicted(lengths, past.shape[2], local_window_size) - dropped
            batch, head, row, feature = grid(past.shape)
            present = take(rows, batch, head, row + take(shift, batch), feature)
        return rows if kind == "NONE" else _decoded(rows, step), present

    k, present_key = update(past_key, k, k_quant_type, k_scale)
    v, present_value = update(past_value, v, v_quant_type, v_scale)
    raw = soft_capped(similarities(q, k, scale or None), softcap)
    key = raw.iota(3) + per_sample(dropped, raw)
    raw = raw if bias is None else raw + take(bias, *grid(raw.shape)[:3], key)
    scores = masked(raw, key < per_sample(lengths, raw))
    if causal:
        behind = raw.iota(2) + per_sample(first, raw) - key
        scores = masked(scores, behind >= 0)
        scores = scores if local_window_size < 0 else masked(scores, behind < local_window_size)
    sink = (
        head_sink[:, None, None] if head_sink is not None else as_tensor(0.0) if smooth_softmax == 1 else None
    )
    weights = attention_weights(scores, sink)[0]
    shown = take(
        weights if qk_output == 2 else where(scores == -math.inf, 0, scores), *grid((*raw.shape[:3], total))
    ).to(q.dtype)
    return [merge_heads(weighted_values(weights, v)).to(q.dtype), present_key, present_value, shown]


@rule("SparseAttention")
def sparse_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor,
    past_value: Tensor,
    row_starts: Tensor,
    columns: Tensor,
    _total_length: Tensor,  # the greatest of `lengths`
    lengths: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    scale: float = 0.0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> list[Tensor]:
    """Causal attention in the blocks that a sparse matrix lists. Heads take its layouts in turn."""
    q, k, v = _heads(q, k, v, num_heads, kv_num_heads)
    steps, lengths = q.shape[2], lengths.to(int64)
    first = lengths - minimum(lengths, steps)
    if do_rotary:
        q, k = (_rotated(x, cos, sin, first[:, None] + arange(steps), rotary_interleaved) for x in (q, k))
    k, v = (
        where(
            past.iota(2) < per_sample(first + steps, past),
            _cached(past, x, first, steps, past.shape[2]),
            past,
        )
        for past, x in ((past_key, k), (past_value, v))
    )
    layouts, blocks = row_starts.shape[0], row_starts.shape[1] - 1
    layout, row, column, entry = grid([layouts, blocks, blocks, blocks])
    entry = entry + take(row_starts, layout, row)
    listed = reduce_max(
        (entry < take(row_starts, layout, row + 1)) & (take(columns, layout, entry) == column), 3
    )

    scores = similarities(q, k.settled(), scale or None)
    batch, head, query, key = grid(scores.shape)
    query = query + take(first, batch)
    seen = take(listed, remainder(head, layouts), query / sparse_block_size, key / sparse_block_size)
    weights = attention_weights(masked(scores, seen & (key <= query) & (key < take(lengths, batch))))[0]
    return [merge_heads(weighted_values(weights, v)), k, v]
