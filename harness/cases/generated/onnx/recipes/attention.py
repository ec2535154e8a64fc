"""Attention, and the ops around it in a language model."""

from __future__ import annotations

from typing import Any

import numpy as np

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import WEIGHTS, Domain


@recipe("Attention")
def attention(d: Draw) -> list[Value]:
    batch, shared, queries, keys = d.size(1, 2), d.size(1, 2), d.size(1, 4), d.size(2, 5)
    heads, width, flat = shared * d.pick("grouped", (1, 2)), d.size(2, 4), d.maybe("three axes")

    def shape(count: int, length: int) -> list[int]:
        return [batch, length, count * width] if flat else [batch, count, length, width]

    named: dict[str, Any] = {"q_num_heads": heads, "kv_num_heads": shared} if flat else {}
    past = d.size(1, 3) if d.maybe("past_key") else 0
    if past:
        named |= {
            name: d.tensor([batch, shared, past, width], WEIGHTS) for name in ("past_key", "past_value")
        }
    if mask := d.pick("attn_mask", ("", "bool", "sum")):
        sizes = [batch, heads, queries, keys + past][d.size(0, 2) :]
        seen = (d.dice.uniform(sizes) < 0.7) | (np.arange(keys + past) == 0)  # no row is all masked
        named["attn_mask"] = d.given(seen, "bool") if mask == "bool" else d.tensor(sizes)
    operands = [
        d.x_of(shape(heads, queries), WEIGHTS),
        *(d.tensor(shape(shared, keys), WEIGHTS) for _ in "KV"),
    ]
    outputs = d.pick("outputs", (3, 4)) if past else 1
    return d.call(
        *operands, outputs=outputs, **named, **({} if outputs == 4 else {"qk_matmul_output_mode": None})
    )


@recipe("RotaryEmbedding")
def rotary_embedding(d: Draw) -> list[Value]:
    batch, heads, length, width = d.size(1, 2), d.size(1, 3), d.size(1, 4), 2 * d.size(2, 3)
    turned = width - 2 if d.maybe("rotary_embedding_dim") else 0
    flat, places = d.maybe("three axes"), d.maybe("position_ids")
    x = d.x_of([batch, length, heads * width] if flat else [batch, heads, length, width])
    table = [6] if places else [batch, length]
    cos, sin = (d.tensor([*table, (turned or width) // 2], WEIGHTS) for _ in range(2))
    ids = d.indices([batch, length], 6, signed=False) if places else None
    return d.call(
        x, cos, sin, position_ids=ids, num_heads=heads if flat else None, rotary_embedding_dim=turned or None
    )


@recipe("CausalConvWithState")
def causal_conv(d: Draw) -> list[Value]:
    x, kernel = d.x(3, 3), d.size(2, 4)
    weight, past = d.tensor([x.shape[1], 1, kernel], WEIGHTS), d.optional("past", [*x.shape[:2], kernel - 1])
    return d.call(x, weight, d.optional("bias", x.shape[1:2]), past, outputs=2)


@recipe("LinearAttention")
def linear_attention(d: Draw) -> list[Value]:
    batch, length, heads, width = d.size(1, 2), d.size(1, 4), d.size(1, 2), d.size(2, 3)
    rule, shape = (
        d.pick("update_rule", ("linear", "gated", "delta", "gated_delta")),
        [batch, length, heads * width],
    )
    return d.call(
        d.x_of(shape, WEIGHTS),
        *(d.tensor(shape, WEIGHTS) for _ in "KV"),
        d.optional("past_state", [batch, heads, width, width], WEIGHTS),
        d.tensor([batch, length, heads], Domain(-1, 0)) if "gated" in rule else None,
        d.tensor([batch, length, heads], Domain(0, 1)) if "delta" in rule else None,
        q_num_heads=heads,
        kv_num_heads=heads,
        update_rule=rule,
        outputs=2,
    )
