"""Random ops. A seed fixes the numbers, but they are not those that another runtime gives for it."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core import random
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import float32, int32
from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import exp
from harness.lowering.core.random import Seed
from harness.lowering.core.reduction import reduce_max
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.protos import code_of, dtype_of
from harness.lowering.onnx.registry import LATEST, Node, rule

_FLOAT, _INT32 = code_of(float32), code_of(int32)


@rule("RandomUniform")
def random_uniform(
    *, shape: Sequence[Dim], dtype: int = _FLOAT, low: float = 0.0, high: float = 1.0, seed: Seed = None
) -> Tensor:
    return random.uniform(shape, dtype_of(dtype), low, high, seed)


@rule("RandomUniformLike")
def random_uniform_like(
    x: Tensor, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, seed: Seed = None
) -> Tensor:
    return random_uniform(shape=x.shape, dtype=dtype or code_of(x.dtype), low=low, high=high, seed=seed)


@rule("RandomNormal")
def random_normal(
    *, shape: Sequence[Dim], dtype: int = _FLOAT, mean: float = 0.0, scale: float = 1.0, seed: Seed = None
) -> Tensor:
    return random.normal(shape, dtype_of(dtype), seed) * scale + mean


@rule("RandomNormalLike")
def random_normal_like(
    x: Tensor, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: Seed = None
) -> Tensor:
    return random_normal(shape=x.shape, dtype=dtype or code_of(x.dtype), mean=mean, scale=scale, seed=seed)


@rule("Bernoulli")
def bernoulli(chance: Tensor, *, dtype: int = 0, seed: Seed = None) -> Tensor:
    return random.bernoulli(chance.shape, chance, seed).to(dtype_of(dtype) if dtype else chance.dtype)


@rule("Multinomial")
def multinomial(logits: Tensor, *, dtype: int = _INT32, sample_size: int = 1, seed: Seed = None) -> Tensor:
    weights = exp(logits - reduce_max(logits, -1, keepdims=True))
    return random.choose(weights, sample_size, seed).to(dtype_of(dtype))


@rule("Dropout", opsets=range(1, 12))
def dropout_for_inference(x: Tensor, *, ratio: float = 0.5, node: Node) -> tuple[Tensor, Tensor]:
    """Before opset 12 a model cannot ask for training, and before opset 10 the mask has the type of `x`."""
    return x, full(x.shape, True, x.dtype if node.opset < 10 else None)


@rule("Dropout", opsets=range(12, LATEST))
def dropout(
    x: Tensor, ratio: Tensor | None = None, training_mode: Tensor | None = None, *, seed: Seed = None
) -> tuple[Tensor, Tensor]:
    training = as_tensor(False) if training_mode is None else training_mode.scalar()
    if (known := training.constant()) is not None and not known:
        return x, full(x.shape, True)
    return random.dropout(x, where(training, 0.5 if ratio is None else ratio.scalar(), 0), seed)
