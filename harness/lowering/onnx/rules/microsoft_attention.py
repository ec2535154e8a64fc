"""The multi-head attention ops of com.microsoft."""

from __future__ import annotations

import functools

from harness.lowering.core.attention import (
    attention_weights,
    masked,
    merge_heads,
    similarities,
    split_heads,
    weighted_values,
)
from harness.lowering.core.builder import current
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import grid
from harness.lowering.core.dims import Dim, equal, smax
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.layout import flatten
from harness.lowering.core.normalization import affine
from harness.lowering.core.slicing import concat, narrow, replaced, split, stack
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx import registry
from harness.lowering.onnx.registry import Node

rule = functools.partial(registry.rule, domain="com.microsoft")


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


def _joined(past: Tensor, new: Tensor, held: Tensor | None, beams: Tensor | None) -> tuple[Tensor, Tensor]:
    """The rows to attend to, and the cache to hand on.

    With `held`, the cache is a buffer of which so many rows are in use. `beams[batch, beam, row]` then
    says in which beam of its batch a sample finds each of them, in a step of one position.
    """
    if held is None:
        return (concat([past, new], 2),) * 2
    start = smax(held.item(), 0)
    current().require(start + new.shape[2] <= past.shape[2], "the buffer of the cache is too short")
    fresh = past.iota(2) - start
    present = where((fresh >= 0) & (fresh < new.shape[2]), take_along(new, fresh, 2), past).settled()
    sample, head, row, feature = grid(replaced(past.shape, 2, start + new.shape[2]))
    if beams is not None:
        batch = sample / beams.shape[1]
        source = batch * beams.shape[1] + take(beams, batch, sample - batch * beams.shape[1], row)
        sample = where(row < start * equal(new.shape[2], 1), source, sample)
    return take(present, sample, head, row, feature), present


def _attend(
    qkv: list[Tensor],
    past: list[Tensor],
    mask: Tensor | None,
    bias: Tensor | None,
    held: Tensor | None = None,
    beams: Tensor | None = None,
    *,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    """The result, all keys, all values, and the scores."""
    q, *present = qkv
    k, v = present
    if past:
        (k, present[0]), (v, present[1]) = _joined(past[0], k, held, beams), _joined(past[1], v, held, beams)
    scores = masked(similarities(q, k, scale or None), bias)
    if mask is not None:
        scores = where(_unpadded(mask, scores), scores, scores + mask_filter_value)
    if unidirectional:  # the last query sees every key, even if there are more new keys than queries
        query, held_before = scores.iota(2), k.shape[2] - qkv[1].shape[2]
        seen = (scores.iota(3) <= query + held_before) | (query == q.shape[2] - 1)
        scores = where(seen, scores, scores.dtype.limits[0])
    return [merge_heads(weighted_values(attention_weights(scores)[0], v)), *present, scores.to(q.dtype)]


@rule("Attention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    node: Node,
    num_heads: int,
    qkv_hidden_sizes: list[Dim] | None = None,
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,  # only for do_rotary
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor | None]:
    if do_rotary:
        raise Refuse("do_rotary is not supported")
    if past_present_share_buffer and past_length is None:
        raise Malformed("past_present_share_buffer needs past_sequence_length")
    projected = affine(matmul(x, weights), None, bias).settled()
    parts = split(projected, 2, qkv_hidden_sizes or [projected.shape[2] // 3] * 3)
    y, k, v, _ = _attend(
        [split_heads(part, num_heads) for part in parts],
        [] if past is None else [past[0], past[1]],
        mask,
        attention_bias,
        past_length if past_present_share_buffer else None,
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
    past_length: Tensor | None = None,
    beams: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor]:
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
        past_length,
        beams,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )


@rule("DecoderMaskedMultiHeadAttention")
def decoder_masked_multi_head_attention(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    _beam_width: Tensor | None = None,  # the shape of `beams` has it too
    beams: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    num_heads: int,
    past_present_share_buffer: int = 0,
    output_qk: int = 0,  # says only whether the last output is used
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
) -> list[Tensor]:
    """One step of MultiHeadAttention. The keys are laid out as on the CPU, which is as the values are."""
    if k is None:
        q, k, v = split(q, 2, [q.shape[2] // 3] * 3)
    inputs = (q, k, v, bias, mask, attention_bias, past_key, past_value)
    held = past_length if past_present_share_buffer else None
    return multi_head_attention(
        *inputs, held, beams, num_heads=num_heads, scale=scale, mask_filter_value=mask_filter_value
    )
