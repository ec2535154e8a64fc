"""The optimisers of ai.onnx.preview.training."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import power, sqrt
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import rule

_DOMAIN = "ai.onnx.preview.training"


def _each(update: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor], kinds: int) -> list[Tensor]:
    """Inputs are all weights, all gradients, then each kind of state. Outputs leave out the gradients."""
    count, extra = divmod(len(tensors), kinds)
    if extra or not count:
        raise Malformed(f"each weight needs {kinds} inputs, and there are {len(tensors)}")
    results = [[y.to(tensors[i].dtype) for y in update(*tensors[i::count])] for i in range(count)]
    return [y for kind in zip(*results, strict=True) for y in kind]


@rule("Adagrad", domain=_DOMAIN)
def adagrad(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Tensor]:
    rate = rate / (1 + step.to(rate.dtype) * decay_factor)

    def update(x: Tensor, gradient: Tensor, squares: Tensor) -> list[Tensor]:
        gradient += norm_coefficient * x
        squares += gradient * gradient
        return [x - rate * gradient / (sqrt(squares) + epsilon), squares]

    return _each(update, tensors, 3)


@rule("Momentum", domain=_DOMAIN)
def momentum(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> list[Tensor]:
    if mode not in ("standard", "nesterov"):
        raise Malformed(f"unknown mode {mode!r}")

    def update(x: Tensor, gradient: Tensor, velocity: Tensor) -> list[Tensor]:
        gradient += norm_coefficient * x
        velocity = alpha * velocity + where(step > 0, beta * gradient, gradient)
        return [x - rate * (gradient + alpha * velocity if mode == "nesterov" else velocity), velocity]

    return _each(update, tensors, 3)


@rule("Adam", domain=_DOMAIN)
def adam(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Tensor]:
    first, second = (1 - power(as_tensor(decay, float64), step.to(float64)) for decay in (alpha, beta))
    rate = where(step > 0, rate * sqrt(second) / first, rate).to(rate.dtype).settled()

    def update(x: Tensor, gradient: Tensor, velocity: Tensor, squares: Tensor) -> list[Tensor]:
        gradient += norm_coefficient * x
        velocity = alpha * velocity + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        x -= rate * velocity / (sqrt(squares) + epsilon)
        return [(1 - norm_coefficient_post) * x, velocity, squares]

    return _each(update, tensors, 4)
