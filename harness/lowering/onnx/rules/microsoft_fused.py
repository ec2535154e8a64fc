"""The com.microsoft ops into which onnxruntime's optimiser fuses norms, activations and products."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import full, grid
from harness.lowering.core.dtypes import float32, int32
from harness.lowering.core.functions import gelu, sigmoid, softplus, sqrt, tanh
from harness.lowering.core.indexing import index_select, take
from harness.lowering.core.layout import flatten, move_axis, swap_axes
from harness.lowering.core.normalization import (
    affine,
    channel_affine,
    rms_normalize,
    standardize,
    standardize_groups,
)
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.softmax import softmax
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx import registry
from harness.lowering.onnx.delegation import as_other_op
from harness.lowering.onnx.registry import Node

rule = functools.partial(registry.rule, domain="com.microsoft")

# With their attributes, in the order of FusedConv's activation_params.
_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Softmax": ("axis",),
}
_EXPERIMENTAL: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "ParametricSoftplus": lambda x, alpha, beta: alpha * softplus(beta * x),
    "ScaledTanh": lambda x, alpha, beta: alpha * tanh(beta * x),
}


@rule("Gelu", "BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(affine(x, None, bias))


@rule("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(affine(x, None, bias), "tanh")


@rule("GemmFastGelu")
def gemm_fast_gelu(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(matmul(x, w), bias)


@rule("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * sigmoid(alpha * x)


@rule("BiasSplitGelu")
def bias_split_gelu(x: Tensor, bias: Tensor) -> Tensor:
    x, half = affine(x, None, bias).settled(), x.shape[-1] // 2
    return x[..., :half] * gelu(x[..., half : 2 * half])


@rule("BiasAdd")
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return affine(x, None, bias) + skip.expand(x.shape)


@rule("BiasSoftmax")
def bias_softmax(x: Tensor, bias: Tensor, *, is_inner_broadcast: int, axis: int = 1) -> Tensor:
    """The rows of `bias` go by position, not by shape: each serves a run of rows, or they repeat in turn."""
    rows = flatten(flatten(x, x.axis(axis)), 0, x.axis(axis))
    count = bias.size // rows.shape[1]
    row, column = grid(rows.shape)
    chosen = row / (rows.shape[0] // count) if is_inner_broadcast else row % count
    return softmax(rows + take(bias.reshape((count, rows.shape[1])), chosen, column)).reshape(x.shape)


def _activated(x: Tensor, name: str, attributes: Mapping[str, float], node: Node) -> Tensor:
    """Applies the op of this name. One set of attributes serves all, so some may not be its own."""
    if not name:
        return x
    if name in _EXPERIMENTAL:
        return _EXPERIMENTAL[name](x, attributes.get("alpha", 1.0), attributes.get("beta", 1.0))
    if name not in _ACTIVATIONS:
        raise Refuse(f"the activation {name!r} is not supported")
    own = {key: attributes[key] for key in _ACTIVATIONS[name] if key in attributes}
    return as_other_op("", name, [x], own, node, opset=10 if name == "Clip" else 22)


def _named(attributes: dict[str, Any]) -> dict[str, float]:
    """Takes those of the activation out of `attributes`."""
    keys = ("alpha", "beta", "gamma", "axis")
    return {key: attributes.pop(f"activation_{key}") for key in keys if f"activation_{key}" in attributes}


@rule("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch_inside: int, transposed: int) -> Tensor:
        x = move_axis(x, 0, -2) if batch_inside else x
        return swap_axes(x) if transposed and x.rank > 1 else x

    y = matmul(arranged(a, trans_batch_a, trans_a), arranged(b, trans_batch_b, trans_b))
    return y if alpha == 1 else y * alpha


@rule("FusedMatMulActivation")
def fused_matmul_activation(
    a: Tensor, b: Tensor, *, activation: str, node: Node, **attributes: Any
) -> Tensor:
    own = _named(attributes)
    return _activated(
        as_other_op("com.microsoft", "FusedMatMul", [a, b], attributes, node), activation, own, node
    )


@rule("FusedGemm")
def fused_gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, activation: str = "", node: Node, **attributes: Any
) -> Tensor:
    own = _named(attributes)
    return _activated(as_other_op("", "Gemm", [a, b, c], attributes, node), activation, own, node)


@rule("FusedConv")
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    node: Node,
    **window: Any,
) -> Tensor:
    own = dict(zip(_ACTIVATIONS.get(activation, ("alpha", "beta")), activation_params, strict=False))
    y = affine(as_other_op("", "Conv", [x, w, bias], window, node), None, residual)
    return _activated(y, activation, own, node)


@rule("NhwcFusedConv")
def nhwc_fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    node: Node,
    **attributes: Any,
) -> Tensor:
    residual = None if residual is None else move_axis(residual, -1, 1)
    return move_axis(fused_conv(move_axis(x, -1, 1), w, bias, residual, node=node, **attributes), 1, -1)


@rule("NhwcConv")
def nhwc_conv(x: Tensor, w: Tensor, bias: Tensor | None = None, *, node: Node, **window: Any) -> Tensor:
    """Unlike NhwcFusedConv, it has the channels of its weights last too."""
    return nhwc_fused_conv(x, move_axis(w, -1, 1), bias, node=node, **window)


@rule("SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = affine(x.widened() + skip.expand(x.shape), None, bias).settled()
    y, mean, _, inverse = standardize(total, -1, epsilon)
    return [affine(y, gamma, beta).to(x.dtype), mean.to(float32), inverse.to(float32), total.to(x.dtype)]


@rule("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    total = affine(x.widened() + skip.expand(x.shape), None, bias).settled()
    y, inverse = rms_normalize(total, -1, epsilon)
    mean = full(inverse.shape, 0, float32)
    return [affine(y, gamma, None).to(x.dtype), mean, inverse.to(float32), total.to(x.dtype)]


@rule("EmbedLayerNormalization")
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # says only whether the second output is used
) -> list[Tensor]:
    total = index_select(words, ids, 0).widened()
    for table, chosen in (
        (positions, ids.iota(1) if position_ids is None else position_ids),
        (segments, segment_ids),
    ):
        if table is not None and chosen is not None:
            total += index_select(table, chosen.expand(ids.shape), 0).expand(total.shape)
    total = total.settled()
    lengths = full(ids.shape[:1], 0, int32) if mask is None else reduce_sum((mask == 1).to(int32), 1)
    y = affine(standardize(total, -1, epsilon).y, gamma, beta)
    return [y.to(words.dtype), lengths, total.to(words.dtype)]


@rule("GroupNorm")
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    axis = -1 if channels_last else 1
    y = channel_affine(standardize_groups(move_axis(x, axis, 1), groups, epsilon).y, gamma, beta)
    return move_axis(y * sigmoid(y) if activation else y, 1, axis).to(x.dtype)


@rule("SkipGroupNorm")
def skip_group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    node: Node,
    **attributes: Any,
) -> list[Tensor]:
    axis = -1 if attributes.get("channels_last", 1) else 1
    skip = skip[:, None, None] if skip.rank == 2 else move_axis(skip, axis, -1)
    total = move_axis(affine(move_axis(x, axis, -1) + skip, None, bias), -1, axis).settled()
    return [as_other_op("com.microsoft", "GroupNorm", [total, gamma, beta], attributes, node), total]


@rule("CDist")
def cdist(a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    if metric not in ("euclidean", "sqeuclidean"):
        raise Malformed(f"unknown metric {metric!r}")
    difference = a[:, None] - b
    squares = reduce_sum(difference * difference, -1)
    return sqrt(squares) if metric == "euclidean" else squares
