"""The com.microsoft ops that gate, normalise and mix the streams of recent language models."""

from __future__ import annotations

import functools
import math

from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import float32
from harness.lowering.core.elementwise import maximum, sign
from harness.lowering.core.functions import rsqrt, sigmoid, sqrt
from harness.lowering.core.layout import swap_axes, unflatten
from harness.lowering.core.normalization import affine, rms_normalize
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx import registry
from harness.lowering.onnx.rules.microsoft_experts import swiglu

rule = functools.partial(registry.rule, domain="com.microsoft")


def _as_stored(x: Tensor, like: Tensor) -> Tensor:
    """Rounded to the type of `like`, where an op says that it rounds a step of its own."""
    return x.to(like.dtype).settled()


@rule("GatedAdd")
def gated_add(x: Tensor, y: Tensor, gate: Tensor, weight: Tensor | None = None) -> Tensor:
    gate = gate if weight is None else _as_stored(sigmoid(_as_stored(matmul(gate, weight), x)), x)
    return x + _as_stored(y * gate, x)


@rule("ScaledSiLU")
def scaled_silu(x: Tensor, scale: Tensor | None = None, *, alpha: float = 1.0) -> Tensor:
    z = _as_stored(x.widened() * (alpha if scale is None else scale.scalar().widened()), x)
    return z * _as_stored(sigmoid(z), x)


@rule("SwiGLU")
def swiglu_(
    gate: Tensor,
    up: Tensor | None = None,
    *,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    limit: float = 0.0,
) -> Tensor:
    if up is None:
        gate, up = gate[..., : gate.shape[-1] // 2], gate[..., gate.shape[-1] // 2 :]
    return swiglu(gate, up, activation_alpha, activation_beta, limit if limit > 0 else math.inf)


@rule("GatedRMSNorm")
def gated_rms_norm(
    x: Tensor, scale: Tensor, gate: Tensor, *, activation: str = "silu", epsilon: float = 1e-5
) -> Tensor:
    """Each run of as many elements as `scale` has is normalised by itself."""
    if activation not in ("silu", "swish", "sigmoid"):
        raise Malformed(f"unknown activation {activation!r}")
    runs, gate = unflatten(x, -1, [x.shape[-1] // scale.size, scale.size]), gate.widened().expand(x.shape)
    y = affine(rms_normalize(runs, -1, epsilon)[0], scale, None).reshape(x.shape) * sigmoid(gate)
    return (y if activation == "sigmoid" else y * gate).to(x.dtype)


def _branches(x: Tensor, count: int) -> Tensor:
    """As `(..., branches, features)`. With a count, the two come as one axis."""
    return (unflatten(x, -1, [count, x.shape[-1] // count]) if count else x).widened()


def _gates_for(mix: Tensor, streams: Tensor) -> Tensor:
    """Gates come one to a branch or one to a feature, and their last two axes may be one."""
    count = streams.shape[-2]
    mix = mix if mix.rank == streams.rank else unflatten(mix, -1, [count, mix.shape[-1] // count])
    return mix.widened().expand(streams.shape)


@rule("BranchwiseRMSNorm")
def branchwise_rms_norm(
    x: Tensor, scale: Tensor | None = None, *, num_branches: int = 0, epsilon: float = 1e-5
) -> Tensor:
    y = rms_normalize(_branches(x, num_branches), -1, epsilon)[0]
    scale = None if scale is None else scale.reshape((scale.size // y.shape[-1], y.shape[-1]))
    return affine(y, scale, None).reshape(x.shape).to(x.dtype)


@rule("HyperConnectionPreMix")
def hyper_connection_pre_mix(
    x: Tensor, mix: Tensor, *, num_branches: int = 0, reduction_scale: float = 1.0
) -> Tensor:
    streams = _branches(x, num_branches)
    return (reduce_sum(streams * _gates_for(mix, streams), -2) * reduction_scale).to(x.dtype)


@rule("HyperConnectionPostMix")
def hyper_connection_post_mix(
    x: Tensor, block: Tensor, mix: Tensor, stream_mix: Tensor | None = None, *, num_branches: int = 0
) -> Tensor:
    streams = _branches(x, num_branches)
    mixed = streams if stream_mix is None else matmul(swap_axes(stream_mix).widened(), streams)
    return (mixed + _gates_for(mix, streams) * block[..., None, :]).reshape(x.shape).to(x.dtype)


@rule("EngramGate")
def engram_gate(
    key: Tensor,
    query: Tensor,
    value: Tensor,
    key_scale: Tensor,
    query_scale: Tensor,
    out_scale: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
) -> list[Tensor | None]:
    def normalized(x: Tensor, scale: Tensor) -> Tensor:
        return affine(rms_normalize(x, -1, epsilon)[0], scale, None)

    match = reduce_sum(normalized(key, key_scale) * normalized(query, query_scale), -1, keepdims=True)
    match = match * rsqrt(as_tensor(key.shape[-1], float32))
    y = _as_stored(sigmoid(sign(match) * sqrt(maximum(abs(match), 1e-6))) * value[:, :, None], key)
    return [y, None if out_scale is None else normalized(y, out_scale).to(key.dtype)]
