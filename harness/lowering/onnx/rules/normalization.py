"""Normalisation. The standard's function bodies take the variance as E[x²] - E[x]², which cancels badly."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core.creation import grid
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import where
from harness.lowering.core.floats import is_finite
from harness.lowering.core.functions import power, rsqrt, sqrt
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import move_axis, squeeze, view, windows, with_shape
from harness.lowering.core.normalization import (
    affine,
    channel_affine,
    rms_normalize,
    standardize,
    standardize_groups,
)
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.slicing import pad
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.protos import precision_of
from harness.lowering.onnx.registry import LATEST, Node, rule


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """The stash type is a least precision: statistics are never taken in less than `x` has, or float32."""
    return x.to(float64) if precision_of(stash_type) == float64 else x


def _batch_norm(
    x: Tensor, parameters: Sequence[Tensor], epsilon: float, momentum: float, training: bool, spatial: bool
) -> list[Tensor]:
    """The result; and in training, the new running statistics and those of this batch."""
    if x.rank == 1:
        y, *rest = _batch_norm(x[:, None], parameters, epsilon, momentum, training, spatial)
        return [squeeze(y, [1]), *rest]
    kept = [1] if spatial else list(range(1, x.rank))
    scale, bias, mean, variance = (with_shape(p, [x.shape[a] for a in kept]).widened() for p in parameters)
    statistics = []
    if training:
        axes = [axis for axis in range(x.rank) if axis not in kept]
        batch = standardize(x, axes, epsilon)
        running = mean, variance
        mean, variance = squeeze(batch.mean, axes), squeeze(batch.variance, axes)
        blended = [
            old * momentum + new * (1 - momentum) for old, new in zip(running, (mean, variance), strict=True)
        ]
        statistics = [value.to(parameters[2].dtype) for value in (*blended, mean, variance)]
    mean, factor, bias = (view(p, x.shape, kept) for p in (mean, scale * rsqrt(variance + epsilon), bias))
    return [((x - mean) * factor + bias).to(x.dtype), *statistics]


@rule("BatchNormalization", opsets=range(7, 14))
def batch_norm_by_outputs(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    node: Node,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
) -> list[Tensor]:
    """Before opset 14, a node is in training mode if it asks for statistics."""
    return _batch_norm(
        x, [scale, bias, mean, variance], epsilon, momentum, any(node.outputs[1:]), bool(spatial)
    )


@rule("BatchNormalization", opsets=range(14, LATEST))
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Tensor]:
    return _batch_norm(x, [scale, bias, mean, variance], epsilon, momentum, bool(training_mode), True)


@rule("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return channel_affine(standardize(x, range(2, x.rank), epsilon).y, scale, bias).to(x.dtype)


@rule("LayerNormalization")  # onnxruntime writes it in the opsets before the standard had it, too
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    y, mean, _, inverse = standardize(_stashed(x, stash_type), range(x.axis(axis), x.rank), epsilon)
    stash = precision_of(stash_type)
    return [affine(y, scale, bias).to(scale.dtype), mean.to(stash), inverse.to(stash)]


@rule("RMSNormalization", "SimplifiedLayerNormalization")  # the second is onnxruntime's name for it
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Tensor]:
    y, inverse = rms_normalize(_stashed(x, stash_type), range(x.axis(axis), x.rank), epsilon)
    return [affine(y, scale, None).to(scale.dtype), inverse.to(precision_of(stash_type))]


@rule("GroupNormalization", opsets=range(18, 21))
def group_norm_per_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    """Before opset 21, scale and bias hold a value for each group, not for each channel."""
    group = grid(x.shape[1:2])[0] * num_groups / x.shape[1]
    scale, bias = (take(with_shape(values, [num_groups]), group) for values in (scale, bias))
    return group_norm(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


@rule("GroupNormalization", opsets=range(21, LATEST))
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    y = standardize_groups(_stashed(x, stash_type), num_groups, epsilon).y
    return channel_affine(y, scale, bias).to(x.dtype)


@rule("MeanVarianceNormalization", opsets=range(1, 9))
def mean_variance_norm_by_flags(
    x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    axes = [axis for axis in range(x.rank) if across_channels or axis != 1]
    if normalize_variance:
        return mean_variance_norm(x, axes=axes)
    return (x - standardize(x, axes, 0).mean).to(x.dtype)


@rule("MeanVarianceNormalization", opsets=range(9, LATEST))
def mean_variance_norm(x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    statistics = standardize(x, axes or None, 0)
    return ((x - statistics.mean) / (sqrt(statistics.variance) + epsilon)).to(x.dtype)


@rule("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    if p not in (1, 2):
        raise Malformed(f"p must be 1 or 2, not {p}")
    peak = reduce_max(abs(x.widened()), axis, keepdims=True)
    scaled = x / where((peak > 0) & is_finite(peak), peak, 1)  # so that squares neither overflow nor vanish
    total = reduce_sum(abs(scaled) if p == 1 else scaled * scaled, axis, keepdims=True)
    return where(total == 0, 0, scaled / (total if p == 1 else sqrt(total))).to(x.dtype)


@rule("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    wide, others = x.widened(), [0] * (x.rank - 2)
    padded = pad(wide * wide, [0, (size - 1) // 2, *others], [0, size // 2, *others]).settled()
    total = reduce_sum(windows(move_axis(padded, 1, -1), [x.shape[1]], [size], [1], [1]), -1)
    return (wide / power(bias + alpha / size * move_axis(total, -1, 1), beta)).to(x.dtype)
