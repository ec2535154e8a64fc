"""The com.microsoft ops into which onnxruntime's optimiser fuses norms, activations and products."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import full, grid
from harness.lowering.core.dtypes import float32, int32
from harness.lowering.core.elementwise import clip
from harness.lowering.core.functions import gelu, sigmoid, sqrt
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
from harness.lowering.errors import Malformed
from harness.lowering.onnx import registry
from harness.lowering.onnx.rules.convolution import conv
from harness.lowering.onnx.rules.matmul import gemm
from harness.lowering.onnx.rules.recurrent import named_activations

rule = functools.partial(registry.rule, domain="com.microsoft")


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


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    if name == "Clip":
        return clip(x, *parameters)
    return named_activations([name], parameters[:1], parameters[1:2])[0](x) if name else x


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


@rule("FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Tensor:
    given = [value for value in (activation_alpha, activation_beta, activation_gamma) if value is not None]
    return _activated(gemm(a, b, c, **attributes), activation, given)


@rule("FusedConv")
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    return _activated(affine(conv(x, w, bias, **attributes), None, residual), activation, activation_params)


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


@rule("CDist")
def cdist(a: Tensor, b: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    if metric not in ("euclidean", "sqeuclidean"):
        raise Malformed(f"unknown metric {metric!r}")
    difference = a[:, None] - b
    squares = reduce_sum(difference * difference, -1)
    return sqrt(squares) if metric == "euclidean" else squares
