"""Activations and softmax. The rarer ones, and most gradients, come from PyTorch's decompositions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from harness.lowering.aten.conventions import reduced_axes
from harness.lowering.aten.registry import aten, mutate, rule
from harness.lowering.core import random
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import DType
from harness.lowering.core.elementwise import maximum, minimum, where
from harness.lowering.core.functions import exp, expm1, gelu, log1p, sigmoid
from harness.lowering.core.reduction import reduce_min
from harness.lowering.core.softmax import log_softmax, softmax
from harness.lowering.core.tensor import Operand, Tensor

rule(aten.relu)(lambda x: maximum(x, 0))


@rule(aten.gelu)
def gelu_(x: Tensor, *, approximate: str) -> Tensor:
    return gelu(x, approximate)


@rule(aten.silu)
def silu(x: Tensor) -> Tensor:
    return NotImplemented if x.dtype.is_complex else x * sigmoid(x)


@rule(aten.leaky_relu, aten._prelu_kernel)
def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    return where(x > 0, x, x * slope)


@rule(aten.rrelu_with_noise_functional)
def rrelu_and_noise(
    x: Tensor, noise: Tensor, low: Operand, high: Operand, training: bool, _generator: Any
) -> tuple[Tensor, Tensor]:
    """In training each slope is random, and `noise` keeps it for the gradient."""
    if not training:
        return leaky_relu(x, (as_tensor(low, x.dtype.compute) + high) / 2), noise
    slopes = where(x <= 0, random.uniform(x.shape, x.dtype, low, high), 1).settled()
    return x * slopes, slopes


@rule(aten.rrelu_with_noise, aten.rrelu_with_noise_)
def rrelu(x: Tensor, noise: Tensor, *options: Any) -> Tensor:
    y, slopes = rrelu_and_noise(x, noise, *options)
    mutate(noise, slopes)
    return y


@rule(aten.elu)
def elu(x: Tensor, alpha: Operand, scale: Operand, input_scale: Operand) -> Tensor:
    return where(x > 0, x, expm1(x * input_scale) * alpha) * scale


@rule(aten.log_sigmoid_forward)
def log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    small = exp(-abs(x))
    return minimum(x, 0) - log1p(small), small


def _along_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, dim: int, _type: Any = None, *, result: DType) -> Tensor:
        return function(x.to(result), reduced_axes(x, dim))

    return apply


rule(aten._softmax, aten.softmax.int)(_along_axis(softmax))
rule(aten._log_softmax, aten.log_softmax.int)(_along_axis(log_softmax))


@rule(aten._safe_softmax)
@_along_axis
def safe_softmax(x: Tensor, axes: list[int]) -> Tensor:
    """A row that is masked throughout gives zeros."""
    return where(reduce_min(x == float("-inf"), axes, keepdims=True), 0, softmax(x, axes))


@rule(aten.hardshrink_backward, aten.softshrink_backward)
def shrink_backward(grad: Tensor, x: Tensor, limit: Operand) -> Tensor:
    return where(abs(x) <= limit, 0, grad)
