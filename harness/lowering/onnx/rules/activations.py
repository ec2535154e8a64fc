"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable

from harness.lowering.core import functions
from harness.lowering.core.elementwise import clip, maximum, where
from harness.lowering.core.functions import expm1, sigmoid, softplus, tanh
from harness.lowering.core.layout import flatten
from harness.lowering.core.reduction import best
from harness.lowering.core.softmax import log_softmax, softmax
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import LATEST, rule


@rule("Relu")
def relu(x: Tensor) -> Tensor:
    return maximum(x, 0)


@rule("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return where(x < 0, x * alpha, x)


@rule("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x < 0, x * slope.expand(x.shape), x)


@rule("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > alpha, x, 0)


@rule("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x < 0, alpha * expm1(x), x)


@rule("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@rule("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x < 0, alpha * expm1(x / alpha), x)


@rule("Sigmoid")
def sigmoid_(x: Tensor) -> Tensor:
    return sigmoid(x)


@rule("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(alpha * x + beta, 0, 1)


@rule("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@rule("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * sigmoid(alpha * x)


@rule("Softplus")
def softplus_(x: Tensor) -> Tensor:
    return softplus(x)


@rule("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@rule("Mish")
def mish(x: Tensor) -> Tensor:
    return x * tanh(softplus(x))


@rule("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise Malformed(f"unknown approximation {approximate!r}")
    return functions.gelu(x, approximate)


@rule("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)).to(x.dtype)


# The next three were experimental ops, which the standard dropped in opset 10. onnxruntime still runs them.
@rule("Affine")
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


@rule("ScaledTanh")
def scaled_tanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * tanh(beta * x)


@rule("ParametricSoftplus")
def parametric_softplus(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * softplus(beta * x)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return (x.iota(axis) == best(x, x.iota(axis), axis, keepdims=True)[1]).to(x.dtype)


def _register_normalising(op: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @rule(op, opsets=range(1, 13))
    def flattened(x: Tensor, *, axis: int = 1) -> Tensor:
        """Before opset 13, all axes from `axis` on count as one."""
        return function(flatten(x, x.axis(axis)), -1).reshape(x.shape)

    @rule(op, opsets=range(13, LATEST))
    def one_axis(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis)


_register_normalising("Softmax", softmax)
_register_normalising("LogSoftmax", log_softmax)
_register_normalising("Hardmax", _hardmax)
