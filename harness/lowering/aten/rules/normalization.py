"""Normalisation layers. PyTorch's decompositions give their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.lowering.aten.registry import aten, mutate, rule
from harness.lowering.core.dims import Dim
from harness.lowering.core.functions import rsqrt
from harness.lowering.core.layout import along, squeeze
from harness.lowering.core.normalization import affine, channel_affine, standardize, standardize_groups
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor

Optional = Tensor | None


@rule(aten.native_layer_norm)
def layer_norm(x: Tensor, shape: Sequence[Dim], weight: Optional, bias: Optional, eps: float) -> Any:
    if x.size == 0:
        return NotImplemented
    y, mean, _, inverse = standardize(x, range(x.rank - len(shape), x.rank), eps)
    return affine(y, weight, bias), mean, inverse


@rule(aten.native_group_norm)
def group_norm(
    x: Tensor, weight: Optional, bias: Optional, _n: Dim, _c: Dim, _area: Dim, groups: int, eps: float
) -> list[Tensor]:
    y, mean, _, inverse = standardize_groups(x, groups, eps)
    return [channel_affine(y, weight, bias), squeeze(mean, [2]), squeeze(inverse, [2])]


@rule(aten.native_batch_norm, aten._native_batch_norm_legit.default)
def batch_norm(
    x: Tensor,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Optional]:
    if not training:
        assert mean is not None and variance is not None
        factor = affine(rsqrt(variance.widened() + eps), weight, None)
        return [channel_affine(x.widened() - along(mean, 1, x), factor, bias), None, None]
    axes, count = [0, *range(2, x.rank)], x.size // x.shape[1]
    y, *statistics = standardize(x, axes, eps)
    centre, spread, inverse = (squeeze(value, axes) for value in statistics)
    for running, new in ((mean, centre), (variance, spread * count / (count - 1))):
        if running is not None:
            mutate(running, (1 - momentum) * running + momentum * new)
    return [channel_affine(y, weight, bias), centre, inverse]


@rule(aten._weight_norm_interface_backward)
def weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> list[Tensor]:
    norms = norms.reshape(g.shape)
    along_v = reduce_sum(grad * v, [a for a in range(v.rank) if a != v.axis(dim)], keepdims=True) / norms
    return [g / norms * (grad - v * along_v / norms), along_v.reshape(g.shape)]
