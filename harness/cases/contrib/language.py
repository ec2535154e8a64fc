"""The layers of language models other than attention: experts, recurrent states and gates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.cases.contrib.nodes import Fixed, Row, codes, floats, int32s, row, scales, several, weights

_SWIGLU: dict[str, Any] = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702}
_SWIGLU |= {"activation_beta": 1.0, "swiglu_limit": 1.5}


def _quantized_experts(
    detail: str, bits: int, block: int = 0, *, zeros: bool = False, more: Any = (), **attributes: Any
) -> Row:
    widths = (64 if attributes.get("swiglu_fusion") else 32, 32)
    groups = [32 // block] if block else []
    inputs: list[Any] = []
    for n, width in enumerate(widths):
        size = 0.8 / 2**bits
        inputs += [
            Fixed(codes(4, width, 4 * bits, seed=n)),
            scales(4, width, *groups, size=size),
            weights(4, width),
        ]
    if zeros:
        shapes = [
            (4, width, -(-groups[0] * bits // 8)) if block else (4, width * bits // 8) for width in widths
        ]
        inputs += [None] * 3 + [Fixed(codes(*shape, seed=n)) for n, shape in enumerate(shapes)]
    inputs += [None] * (12 - len(inputs)) + [*more] if more else []
    attributes |= {"block_size": block} if block else {}
    return row(
        "QMoE", detail, floats(5, 32), floats(5, 4), *inputs, k=2, expert_weight_bits=bits, **attributes
    )


def _experts() -> Iterator[Row]:
    x, logits, second = floats(2, 3, 8), floats(6, 4), (weights(4, 8, 6), weights(4, 8))
    for k, name in enumerate(("relu", "gelu", "silu", "identity"), 1):
        first = weights(4, 6, 8), weights(4, 6)
        yield row(
            "MoE",
            name,
            x,
            logits,
            *first,
            *second,
            k=k,
            activation_type=name,
            normalize_routing_weights=k % 2,
        )
    yield row("MoE", "swiglu", x, logits, weights(4, 12, 8), None, *second, k=2, **_SWIGLU)
    yield row("MoE", "tied_experts", x, np.zeros_like(logits), weights(4, 6, 8), None, second[0], k=2)
    yield _quantized_experts("int4_swiglu", 4, normalize_routing_weights=1, **_SWIGLU)
    yield _quantized_experts("int8_unnormalised", 8, activation_type="silu")
    yield _quantized_experts("int2", 2, 16, activation_type="gelu", normalize_routing_weights=1)
    yield _quantized_experts("row_zero_points", 4, zeros=True, normalize_routing_weights=1)
    yield _quantized_experts("block_zero_points", 4, 16, zeros=True, normalize_routing_weights=1, **_SWIGLU)
    for flag in (0, 1):
        yield _quantized_experts(
            f"shares_{flag}", 4, more=[abs(floats(5, 4, seed=1))], normalize_routing_weights=flag
        )
    yield row(
        "MoEGroupRouter",
        "",
        floats(2, 3, 12),
        weights(12),
        top_k=3,
        n_group=4,
        topk_group=2,
        router_sentinel=-9.0,
    )
    yield row("MoEGroupRouter", "ties", floats(1, 8) * 0, floats(8) * 0, top_k=3, n_group=4, topk_group=2)


def _lstms() -> Iterator[Row]:
    def lstm(detail: str, turns: int, dtype: type, each: list[int], *state: Any, **attributes: Any) -> Row:
        w, r = (Fixed(codes(turns, n, 12, dtype=dtype, limit=128)) for n in (4, 3))
        zero = Fixed(np.full((turns, *each), 0 if dtype == np.int8 else 64, dtype))
        steps = [scales(turns, *each, size=0.01), zero, scales(turns, *each), zero]
        inputs = [floats(4, 3, 4), w, r, weights(turns, 24), *state, *[None] * (4 - len(state)), *steps]
        return row("DynamicQuantizeLSTM", detail, *inputs, hidden_size=3, outputs=3, **attributes)

    yield lstm("uint8", 1, np.uint8, [])
    yield lstm("int8_per_channel", 2, np.int8, [12], None, *several(2, 2, 3, 3), direction="bidirectional")
    yield lstm("lengths", 2, np.int8, [], int32s([3, 1, 2]), *several(2, 2, 3, 3), direction="bidirectional")
    yield lstm(
        "peepholes",
        1,
        np.uint8,
        [],
        None,
        None,
        None,
        weights(1, 9),
        direction="reverse",
        clip=0.6,
        input_forget=1,
    )


def _linear_attention() -> Iterator[Row]:
    def linear(detail: str, heads: tuple[int, int, int], *more: Any, **attributes: Any) -> Row:
        qkv = [
            floats(2, 3, n * size, seed=seed, scale=0.5)
            for seed, (n, size) in enumerate(zip(heads, (4, 4, 3), strict=True))
        ]
        return row(
            "LinearAttention",
            detail,
            *qkv,
            *more,
            q_num_heads=heads[0],
            kv_num_heads=heads[2],
            outputs=2,
            **attributes,
        )

    past, decay, rate = floats(2, 2, 4, 3), -abs(floats(2, 3, 2)), abs(floats(2, 3, 2, seed=1, scale=0.4))
    yield linear("linear", (4, 2, 2), update_rule="linear")
    yield linear("gated_by_feature", (2, 2, 2), past, -abs(floats(2, 3, 8)), update_rule="gated", scale=0.7)
    yield linear("delta", (2, 2, 2), past, None, rate[..., :1].copy(), update_rule="delta")
    yield linear("gated_delta_shared_keys", (1, 1, 2), past, decay, rate)
    yield row(
        "LinearAttentionGate",
        "",
        floats(2, 3, 4),
        weights(4),
        weights(4, seed=1),
        floats(2, 3, 4, seed=1),
        outputs=2,
    )

    def net(detail: str, *inputs: Any, **attributes: Any) -> Row:
        return row("GatedDeltaNet", detail, *inputs, qk_l2_norm=1, **{"outputs": 2, **attributes})

    qkv, state, offsets = [*several(2, 6, 1, 4), floats(6, 2, 3)], floats(2, 2, 3, 4), int32s([0, 4, 6])
    raw, fused = several(2, 6, 2), {"beta_activation": "sigmoid"}
    yield net("batched", *(x.reshape(2, 3, *x.shape[1:]) for x in qkv), None, decay, rate, state)
    yield net(
        "ragged",
        *qkv,
        offsets,
        *raw,
        None,
        weights(2),
        weights(2, seed=1),
        gate_activation="softplus",
        **fused,
    )
    yield net(
        "packed_by_feature",
        floats(6, 14),
        None,
        None,
        offsets,
        floats(6, 2, 4),
        raw[0],
        state,
        weights(2),
        weights(8),
        gate_activation="sigmoid",
        **fused,
    )
    inputs = *qkv, offsets, decay.reshape(6, 2), rate.reshape(6, 2), state, None, None, int32s([2, 5])
    yield net("captured", *inputs, state_update_capacity=3, outputs=3)


def _convolutions() -> Iterator[Row]:
    op, layer = "CausalConvWithState", (weights(4, 1, 3), weights(4))
    yield row(op, "first", floats(2, 4, 5), layer[0], outputs=2)
    yield row(
        op, "dilated", floats(2, 4, 1), *layer, floats(2, 4, 4), dilation=2, activation="silu", outputs=2
    )
    yield row(op, "channels_last", floats(2, 5, 2, 2), *layer, floats(2, 2, 2, 2), channels_last=1, outputs=2)
    inputs = floats(6, 4), layer[0], int32s([0, 1, 6]), layer[1], floats(2, 4, 2)
    yield row(f"Varlen{op}", "silu", *inputs, activation="silu", outputs=2)
    yield row(f"Varlen{op}", "captured", *inputs, int32s([3, 2]), state_update_capacity=3, outputs=3)


def _gates() -> Iterator[Row]:
    (x, y), streams = several(2, 2, 3, 8), several(2, 2, 3, 2, 4)
    yield row("GatedAdd", "", x, y, floats(2, 3, 1))
    yield row("GatedAdd", "float16", *(z.astype(np.float16) for z in (x, y, floats(2, 3, 1))))
    yield row("GatedRMSNorm", "silu", x, weights(4), y)
    yield row("GatedRMSNorm", "sigmoid", x, weights(8), y, activation="sigmoid", epsilon=0.1)
    yield row("ScaledSiLU", "attribute", x, alpha=0.3)
    yield row("ScaledSiLU", "input", x, np.array(1.7, np.float32))
    yield row("BranchwiseRMSNorm", "grouped", streams[0], weights(8))
    yield row("BranchwiseRMSNorm", "flat", x, weights(4), num_branches=2)
    yield row("HyperConnectionPreMix", "grouped", streams[0], floats(2, 3, 2), reduction_scale=0.5)
    yield row("HyperConnectionPreMix", "flat", x, y, num_branches=2)
    yield row("HyperConnectionPostMix", "grouped", streams[0], floats(2, 3, 4), streams[1])
    yield row(
        "HyperConnectionPostMix",
        "flat",
        x,
        floats(2, 3, 4),
        floats(2, 3, 2),
        floats(2, 3, 2, 2),
        num_branches=2,
    )
    yield row(
        "EngramGate", "", *streams, floats(2, 3, 4), *(weights(2, 4, seed=n) for n in range(3)), outputs=2
    )


def rows() -> Iterator[Row]:
    for part in (_experts, _lstms, _linear_attention, _convolutions, _gates):
        yield from part()
