"""Mixtures of experts. A token reads only the weights of its own experts, and dequantises as it goes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.elementwise import clip, maximum, minimum, where
from harness.lowering.core.functions import gelu, log, sigmoid
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.layout import flatten, unflatten
from harness.lowering.core.quantization import read_codes
from harness.lowering.core.recurrent import linear
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.softmax import softmax
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx import registry
from harness.lowering.onnx.registry import Node

rule = functools.partial(registry.rule, domain="com.microsoft")

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": lambda x: maximum(x, 0),
    "relu2": lambda x: maximum(x, 0) * x,
    "gelu": lambda x: gelu(x, "tanh"),
    "geglu": lambda x: gelu(x, "tanh"),
    "silu": lambda x: x * sigmoid(x),
}


@dataclass(frozen=True)
class _Layer:
    """One linear layer of every expert."""

    width: Dim
    weight: Callable[[Tensor, Tensor, Tensor], Tensor]  # of expert, output and input
    bias: Tensor | None

    def __call__(self, x: Tensor, experts: Tensor) -> Tensor:
        """`x` is `(tokens, choices or 1, features)`, and `experts` is `(tokens, choices)`."""
        token, choice, row, column = grid((*experts.shape, self.width, x.shape[2]))
        weights = self.weight(take(experts, token, choice), row, column).to(float32)
        y = reduce_sum(take(x.settled(), token, choice, column).to(float32) * weights, 3)
        return (y if self.bias is None else y + take(self.bias, experts[..., None], y.iota(2))).settled()


def _ranks(scores: Tensor, *, later_wins: bool = False) -> Tensor:
    """Each score's place along the last axis, the best first."""
    scores = scores.settled()
    *outer, own, other = grid((*scores.shape, scores.shape[-1]))
    mine, theirs = take(scores, *outer, own), take(scores, *outer, other)
    return reduce_sum(
        ((theirs > mine) | ((theirs == mine) & (other > own if later_wins else other < own))).to(int64), -1
    ).settled()


def _best(scores: Tensor, count: int) -> Tensor:
    token, choice, expert = grid([scores.shape[0], count, scores.shape[1]])
    places = _ranks(scores, later_wins=True)
    return reduce_sum(where(take(places, token, expert) == choice, expert, 0), 2).settled()


def swiglu(
    gate: Tensor, up: Tensor, alpha: float, beta: float, limit: float, *, late: bool = False
) -> Tensor:
    """`late` limits the gate after its activation, and not before."""
    gate = gate if late else minimum(gate, limit)
    opened = gate * sigmoid(alpha * gate)
    return (minimum(opened, limit) if late else opened) * (clip(up, -limit, limit) + beta)


def _mixture(
    x: Tensor,
    logits: Tensor,
    shares: Tensor | None,
    layers: list[_Layer],
    *,
    k: int = 1,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    normalize_routing_weights: int = 0,
    swiglu_fusion: int = 0,
    swiglu_limit: float = math.inf,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,  # onnxruntime does not apply it on the CPU
    **unknown: Any,
) -> Tensor:
    if unknown:
        raise Refuse(f"the attribute {min(unknown)!r} is not supported")
    if activation_type != "swiglu" and activation_type not in _ACTIVATIONS:
        raise Malformed(f"unknown activation_type {activation_type!r}")
    first, second, *third = layers
    experts, rows = _best(logits, k), flatten(x, 0, x.rank - 1)[:, None]
    shares = take_along(softmax(logits.widened()) if shares is None else shares.widened(), experts, 1)
    if normalize_routing_weights:
        total = reduce_sum(shares, 1, keepdims=True)
        shares = where(total == 0, 0, shares / total)

    gate, up = first(rows, experts), third[0](rows, experts) if third else None
    if activation_type in ("swiglu", "geglu") and up is None:
        if swiglu_fusion not in (1, 2):
            raise Malformed(f"{activation_type} needs a third layer, or swiglu_fusion")
        half = gate.shape[2] // 2
        gate, up = (
            (gate[..., ::2], gate[..., 1::2]) if swiglu_fusion == 1 else (gate[..., :half], gate[..., half:])
        )
    if activation_type == "swiglu" and up is not None:
        late = bool(swiglu_limit_after_activation)
        hidden = swiglu(gate, up, activation_alpha, activation_beta, swiglu_limit, late=late)
    else:
        hidden = _ACTIVATIONS[activation_type](gate) * (1 if up is None else up)
    return reduce_sum(second(hidden, experts) * shares[..., None], 1).reshape(x.shape).to(x.dtype)


@rule("MoE")
def moe(
    x: Tensor,
    logits: Tensor,
    w1: Tensor,
    b1: Tensor | None,
    w2: Tensor,
    b2: Tensor | None = None,
    w3: Tensor | None = None,
    b3: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    pairs = ((w1, b1), (w2, b2), (w3, b3))
    layers = [_Layer(w.shape[1], functools.partial(take, w), b) for w, b in pairs if w is not None]
    return _mixture(x, logits, None, layers, **attributes)


def _integer_layer(
    codes: Tensor, scales: Tensor | None, bias: Tensor | None, zeros: Tensor | None, bits: int, block: int
) -> _Layer:
    if scales is None:
        raise Malformed("integer weights need scales")
    if 8 % bits:
        raise Refuse(f"weights of {bits} bits are not supported")

    def weight(expert: Tensor, row: Tensor, column: Tensor) -> Tensor:
        size = block or codes.shape[2] * (8 // bits) // scales.shape[-1]
        group = [expert, row, column / size][: scales.rank]
        zero = as_tensor(2 ** (bits - 1)) if zeros is None else read_codes(zeros, group, bits)
        return (read_codes(codes, [expert, row, column], bits) - zero).to(float32) * take(scales, *group)

    return _Layer(codes.shape[1], weight, bias)


@rule("QMoE")
def quantized_moe(
    x: Tensor,
    logits: Tensor,
    *operands: Tensor | None,
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    block_size: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    accuracy_level: int = 0,  # only allows a runtime to be less exact than this
    **attributes: Any,
) -> Tensor:
    """Three layers come as weights, scales and bias; then their zero points; then the experts' shares."""
    if quant_type != "int" or any(x is not None for x in operands[13:]):
        raise Refuse("only integer weights are supported")
    if weights_prepacked > 0:
        raise Refuse("its weights are packed for one kind of device: quantise the model without prepacking")
    given = [*operands, *[None] * 13]
    if given[0] is None or given[3] is None:
        raise Malformed("the weights of two layers are required")
    widths = (fc1_expert_weight_bits, fc2_expert_weight_bits, fc3_expert_weight_bits)
    layers = [
        _integer_layer(
            w, given[3 * n + 1], given[3 * n + 2], given[9 + n], bits or expert_weight_bits, block_size
        )
        for n, bits in enumerate(widths)
        if (w := given[3 * n]) is not None
    ]
    if given[12] is None:  # on the CPU, onnxruntime then takes the softmax of the chosen experts alone
        attributes["normalize_routing_weights"] = 1
    return _mixture(x, logits, given[12], layers, **attributes)


@rule("MoEGroupRouter")
def moe_group_router(
    logits: Tensor,
    bias: Tensor,
    projection: Tensor | None = None,
    *,
    node: Node,
    top_k: int,
    n_group: int = 1,
    topk_group: int = 1,
    group_topk: int = 2,
    router_sentinel: float = -10000.0,
) -> list[Tensor | None]:
    """The best experts of the best groups. A group is as good as its best `group_topk` experts together."""
    rows = flatten(logits, 0, logits.rank - 1).widened()
    shares = sigmoid(rows if projection is None else linear(rows, projection)).settled()
    scores = shares + bias
    if not node.wants(0):
        return [None, scores, shares]
    groups = unflatten(scores, 1, [n_group, scores.shape[1] // n_group])
    merit = reduce_sum(where(_ranks(groups) < group_topk, groups, 0), 2)
    allowed = flatten(where((_ranks(merit) < topk_group)[..., None], groups, -math.inf), 1)
    return [where(_ranks(allowed) < top_k, log(maximum(shares, 1e-20)), router_sentinel).to(logits.dtype)]
