"""The com.microsoft ops that encode positions: rotary embeddings and relative position biases."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from harness.lowering.core.attention import merge_heads, rotate, split_heads
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import grid
from harness.lowering.core.dims import Dim, equal, nonnegative
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.elementwise import maximum, minimum, remainder, where
from harness.lowering.core.functions import cos, log, sigmoid, sin
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import unflatten
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx import registry

rule = functools.partial(registry.rule, domain="com.microsoft")


def _positions(ids: Tensor, x: Tensor) -> Tensor:
    """A single id is that of the first position."""
    batch, position = grid([x.shape[0], x.shape[2]])
    if ids.rank < 2:
        return ids.scalar() + position
    return take(ids, batch, position) + where(equal(ids.size, 1), position, 0)


def _heads(x: Tensor, count: int, half: Dim) -> Tensor:
    return split_heads(x, count or x.shape[2] // (2 * half)) if x.rank == 3 else x


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,  # the position ids already say all that it implies
    scale: float = 1.0,  # onnxruntime does not apply it
) -> Tensor:
    half = rotary_embedding_dim // 2 or cosines.shape[1]
    heads = _heads(x, num_heads, half)
    y = rotate(heads, cosines, sines, _positions(position_ids, heads), half, bool(interleaved))
    return merge_heads(y).reshape(x.shape) if x.rank == 3 else y


@rule("MRotaryEmbedding")
def multimodal_rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    mrope_section: Sequence[int],
    mrope_layout: int = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """Each angle is looked up by one of a token's three positions: time, height or width."""
    half = sum(mrope_section)
    if len(mrope_section) != 3 or mrope_layout not in (0, 1) or rotary_embedding_dim not in (0, 2 * half):
        raise Malformed("mrope_section must cut the angles in three, and mrope_layout be 0 or 1")
    heads, (time, height, width) = _heads(x, num_heads, half), mrope_section
    batch, token, angle = grid([heads.shape[0], heads.shape[2], half])
    if mrope_layout:
        turn = remainder(angle, 3)
        stream = where(angle < 3 * where(turn == 1, height, width), turn, 0)
    else:
        stream = where(angle < time, 0, where(angle < time + height, 1, 2))
    position = take(position_ids, stream, batch, token)
    cosines, sines = (take(table, position, angle).widened() * scale for table in (cosines, sines))
    y = rotate(heads, cosines, sines, None, half, bool(interleaved))
    return merge_heads(y).reshape(x.shape) if x.rank == 3 else y


@rule("GemmaRotaryEmbedding")
def gemma_rotary_embedding(
    angles: Tensor, q: Tensor, q_turned: Tensor, k: Tensor, k_turned: Tensor
) -> list[Tensor]:
    along, across = (function(angles).to(q.dtype)[:, None] for function in (cos, sin))
    return [x * along + turned * across for x, turned in ((q, q_turned), (k, k_turned))]


@rule("RelativePositionBias")
def relative_position_bias(
    table: Tensor, queries: Tensor, keys: Tensor, *, max_distance: int, is_bidirectional: int = 0
) -> Tensor:
    """T5's: half of the buckets are for one distance each, and the others grow up to `max_distance`."""
    count, heads = table.shape
    _, head, query, key = grid([1, heads, nonnegative(queries.item()), nonnegative(keys.item())])
    buckets = int(count) // (2 if is_bidirectional else 1)
    distance, exact = abs(key - query) if is_bidirectional else maximum(query - key, 0), buckets // 2
    share = log(maximum(distance, 1).to(float32) / exact) / math.log(max_distance / exact)
    bucket = where(
        distance < exact, distance, minimum(exact + (share * (buckets - exact)).to(int64), buckets - 1)
    )
    bucket = bucket + where(key > query, buckets, 0) if is_bidirectional else bucket
    return take(table.reshape((heads, count)), head, bucket)  # it is stored by columns


@rule("GatedRelativePositionBias")
def gated_relative_position_bias(
    q: Tensor,
    q_bias: Tensor,
    position_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    gain: Tensor,
    token_offset: Tensor | None = None,
    *,
    num_heads: int,
) -> Tensor:
    if token_offset is not None:
        raise Refuse("queries with their padding removed are not supported")
    projected = matmul(split_heads(q + q_bias, num_heads), weight) + bias
    gates = sigmoid(reduce_sum(unflatten(projected, 3, [2, weight.shape[1] // 2]), 4)).settled()
    return (gates[..., :1] * (gates[..., 1:] * gain - 1) + 2) * position_bias
