"""Normalisation layers. The variance is summed around the mean, so a large mean costs no accuracy."""

from __future__ import annotations

from typing import NamedTuple

from harness.lowering.core.dims import Dim, product
from harness.lowering.core.functions import rsqrt
from harness.lowering.core.layout import along
from harness.lowering.core.reduction import Axes, axes_of, mean
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed


class Normalized(NamedTuple):
    """All in the type that arithmetic is done in. The statistics keep their reduced axes, with size 1."""

    y: Tensor
    mean: Tensor
    variance: Tensor
    inverse_deviation: Tensor


def standardize(x: Tensor, axes: Axes, epsilon: Operand) -> Normalized:
    x, axes = x.widened(), axes_of(x, axes)
    centre = mean(x, axes, keepdims=True)
    deviation = x - centre
    variance = mean(deviation * deviation, axes, keepdims=True)
    inverse = rsqrt(variance + epsilon)
    return Normalized(deviation * inverse, centre, variance, inverse)


def rms_normalize(x: Tensor, axes: Axes, epsilon: Operand) -> tuple[Tensor, Tensor]:
    """`x` over its root mean square, and the inverse of that root."""
    x = x.widened()
    inverse = rsqrt(mean(x * x, axes, keepdims=True) + epsilon)
    return x * inverse, inverse


def standardize_groups(x: Tensor, groups: Dim, epsilon: Operand) -> Normalized:
    """Standardises each group of channels of each sample. Statistics are `(samples, groups, 1)`."""
    if isinstance(groups, int) and groups < 1:
        raise Malformed(f"there cannot be {groups} groups")
    grouped = x.reshape((x.shape[0], groups, x.shape[1] // groups * product(x.shape[2:])))
    result = standardize(grouped, 2, epsilon)
    return result._replace(y=result.y.reshape(x.shape))


def affine(x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    """Multiplies by `scale` and adds `bias`, which both broadcast to `x`."""
    x = x if scale is None else x * scale.expand(x.shape)
    return x if bias is None else x + bias.expand(x.shape)


def channel_affine(x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    """`affine` with a `scale` and a `bias` for each index of axis 1."""
    return affine(x, *(None if values is None else along(values, 1, x) for values in (scale, bias)))
