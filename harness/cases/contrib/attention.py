"""Attention, with its caches and its encodings of position."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.cases.contrib.nodes import (
    Fixed,
    Row,
    codes,
    floats,
    int32s,
    int64s,
    row,
    scales,
    several,
    weights,
)

_ANGLES = floats(12, 8)
_TURNS = [Fixed(np.cos(_ANGLES)), Fixed(np.sin(_ANGLES))]


def _projected() -> Iterator[Row]:
    def attention(detail: str, *more: Any, width: int = 24, **attributes: Any) -> Row:
        layer = weights(8, width), weights(width)
        return row("Attention", detail, floats(2, 3, 8), *layer, *more, num_heads=2, **attributes)

    yield attention("lengths", int32s([3, 2]))
    yield attention("ends_and_starts", int32s([3, 2, 1, 0]), scale=0.3)
    yield attention("filter_value", int32s([[1, 1, 0], [0, 1, 1]]), mask_filter_value=-2.0)
    yield attention(
        "mask_for_each_query", codes(2, 3, 3, dtype=np.int32, limit=2) | np.eye(3, dtype=np.int32)
    )
    yield attention("causal_with_past", None, floats(2, 2, 2, 4, 4), unidirectional=1, outputs=2)
    yield attention(
        "bias_and_wider_values", None, None, floats(1, 2, 3, 3), width=28, qkv_hidden_sizes=[8, 8, 12]
    )


def _multi_head() -> Iterator[Row]:
    def heads(detail: str, *inputs: Any, **attributes: Any) -> Row:
        return row("MultiHeadAttention", detail, *inputs, num_heads=2, **attributes)

    qkv, step, past = several(3, 2, 3, 8), several(3, 2, 1, 8), several(2, 2, 2, 5, 4)
    beams = int32s([[[1, 0, 1, 0, 0], [0, 0, 1, 0, 0]]])
    yield heads("bias_and_mask", *qkv, weights(24), int32s([[1, 1, 0], [1, 0, 1]]))
    yield heads("cross", qkv[0], floats(2, 5, 8), floats(2, 5, 12), weights(28), int32s([4, 2]))
    yield heads("cross_from_cache", qkv[0], *past, weights(24))
    yield heads("causal_with_past", *qkv, None, None, floats(2, 1, 3, 8), *past, unidirectional=1, outputs=3)
    yield heads("causal_lone_query", step[0], *qkv[1:], unidirectional=1)
    yield heads("scores", *qkv, None, None, floats(1, 2, 3, 3), unidirectional=1, outputs=4)
    yield heads("shared_buffer_step", *step, None, None, None, *past, int32s([3]), beams * 0, outputs=3)
    yield heads("shared_buffer_beams", *step, weights(24), None, None, *past, int32s([3]), beams, outputs=3)
    yield heads(
        "shared_buffer_prompt", *qkv, None, None, None, *past, int32s([0]), beams, unidirectional=1, outputs=3
    )
    op, shared = "DecoderMaskedMultiHeadAttention", {"past_present_share_buffer": 1, "outputs": 3}
    mask = int32s([[1, 0, 1, 1], [1, 1, 0, 1]])
    yield row(op, "self", *step, mask, floats(2, 2, 1, 4), *past, int32s([3]), num_heads=2, **shared)
    yield row(
        op,
        "beams",
        *step,
        None,
        None,
        *past,
        int32s([3]),
        int32s([2]),
        beams,
        weights(24),
        num_heads=2,
        **shared,
    )
    yield row(op, "cross", step[0], *past, num_heads=2, scale=0.4)


def _grouped(
    detail: str,
    steps: int,
    lengths: list[int],
    *more: Any,
    room: int = 0,
    new: int | None = None,
    **attributes: Any,
) -> Row:
    """A GroupQueryAttention case.

    `lengths` are the samples' after this step; `room` is the cache's before.
    """
    batch = len(lengths)
    past = attributes.pop("past", several(2, batch, 2, room, 16) if room else [None, None])
    qkv = [floats(batch, steps, 64), *several(2, batch, steps if new is None else new, 32)]
    if attributes.pop("packed", False):
        qkv = [floats(batch, steps, 128), None, None]  # type: ignore[list-item]
    counts = int32s(lengths) - 1, int32s(max(lengths))
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3} | attributes
    return row("GroupQueryAttention", detail, *qkv, *past, *counts, *more, **attributes)


def _grouped_queries() -> Iterator[Row]:
    yield _grouped("prompt", 3, [3, 3])
    yield _grouped("padded_prompt", 3, [3, 2], *_TURNS, do_rotary=1, room=5)
    yield _grouped("prompt_position_ids", 3, [3, 3], *_TURNS, int64s([[2, 3, 4], [7, 1, 5]]), do_rotary=1)
    yield _grouped("step_position_ids", 1, [4, 2], *_TURNS, int64s([[9], [6]]), do_rotary=1, room=6)
    yield _grouped("chunk_position_ids", 2, [5], *_TURNS, int64s([[9, 2]]), do_rotary=1, room=3)
    yield _grouped(
        "packed_interleaved", 1, [4, 2], *_TURNS, do_rotary=1, rotary_interleaved=1, room=3, packed=True
    )
    yield _grouped("no_new_keys_step", 1, [5, 3], room=5, new=0)
    yield _grouped("no_new_keys_prompt", 3, [3], *_TURNS, do_rotary=1, room=3, new=0)
    yield _grouped("no_new_keys_chunk", 2, [5], *_TURNS, do_rotary=1, room=6, new=0, local_window_size=3)
    yield _grouped("window_and_cap", 4, [4], local_window_size=2, softcap=0.7, scale=0.4)
    yield _grouped("window_in_the_padding", 4, [4, 1], local_window_size=2)
    yield _grouped("bidirectional", 3, [3, 2], causal=0)
    yield _grouped("smooth", 1, [3], room=2, smooth_softmax=1)
    yield _grouped("bias_and_sinks", 2, [4], None, None, None, floats(1, 4, 2, 4), weights(4), room=5)
    yield _grouped(
        "scores", 3, [3], None, None, None, floats(1, 1, 3, 3), softcap=2.0, qk_output=1, outputs=4
    )
    yield _grouped("weights", 3, [3], qk_output=2, outputs=4)
    yield _grouped("query_lengths", 2, [4, 2], *_TURNS, *[None] * 7, int32s([2, 2]), do_rotary=1, room=6)
    sliding = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1}
    yield _grouped("sliding_step", 1, [7, 3], *_TURNS, room=3, **sliding)
    yield _grouped("sliding_chunk", 3, [8], *_TURNS, None, floats(1, 1, 3, 8), room=4, **sliding)
    for detail, bits, kind, shape in (
        ("int8", 8, "PER_TENSOR", [1]),
        ("int4", 4, "PER_CHANNEL", [1, 2, 1, 16]),
    ):
        past = [codes(1, 2, 3, 2 * bits, dtype=np.int8 if bits == 8 else np.uint8, seed=n) for n in range(2)]
        steps = [scales(*shape, size=size / 2**bits) for size in (6, 5)]
        kinds: dict[str, Any] = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
        yield _grouped(f"{detail}_cache", 1, [4], *[None] * 5, *steps, past=past, **kinds)


def _rotary() -> Iterator[Row]:
    x, ids = floats(2, 3, 32), codes(3, 2, 3, dtype=np.int64, limit=12)
    yield row("RotaryEmbedding", "offset", x, int64s([4]), *_TURNS)
    yield row("RotaryEmbedding", "interleaved", floats(2, 2, 3, 16), ids[0], *_TURNS, interleaved=1)
    yield row(
        "RotaryEmbedding", "partial", x, ids[0], *_TURNS, num_heads=1, rotary_embedding_dim=16, scale=2.0
    )
    yield row(
        "MRotaryEmbedding", "sections", x, ids, *_TURNS, mrope_section=[2, 3, 3], num_heads=2, scale=0.5
    )
    yield row(
        "MRotaryEmbedding",
        "by_turns",
        floats(2, 2, 3, 16),
        ids,
        *_TURNS,
        mrope_section=[5, 2, 1],
        mrope_layout=1,
        interleaved=1,
    )


def rows() -> Iterator[Row]:
    for part in (_projected, _multi_head, _grouped_queries, _rotary):
        yield from part()
