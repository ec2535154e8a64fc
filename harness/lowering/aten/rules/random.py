"""Random ops. They follow PyTorch's distributions, not its generator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes

from harness.lowering.aten.registry import aten, prims, rule
from harness.lowering.core import random
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import DType, float64
from harness.lowering.core.elementwise import maximum
from harness.lowering.core.functions import ceil, exp, log1p
from harness.lowering.core.layout import broadcast_shapes
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Operand, Tensor

rule(aten.rand)(lambda size, *, result: random.uniform(size, result))
rule(aten.rand_like)(lambda x, *, result: random.uniform(x.shape, result))
rule(aten.randn)(lambda size, *, result: random.normal(size, result))
rule(aten.randn_like)(lambda x, *, result: random.normal(x.shape, result))
rule(aten.uniform)(lambda x, low, high: random.uniform(x.shape, x.dtype, low, high))
rule(prims.uniform)(lambda shape, *, low, high, stride, result: random.uniform(shape, result, low, high))
rule(aten.randperm)(random.permutation)
rule(aten.poisson)(lambda rate, _generator: random.poisson(rate))


@rule(aten.randint)
def randint(*arguments: Any) -> Tensor:
    *_, low, high, size = 0, *arguments
    return random.integers(size, low, high)


@rule(aten.randint_like)
def randint_like(x: Tensor, *bounds: Operand) -> Tensor:
    return randint(*bounds, x.shape)


@rule(aten.random)
def random_(x: Tensor, *bounds: int | None) -> Tensor:
    """With no upper bound, up to the last of the integers that the type holds without gaps."""
    *_, low, high = 0, None, *bounds
    if high is None:
        last = 2 << int(ml_dtypes.finfo(x.dtype.numpy).nmant) if x.dtype.is_float else x.dtype.limits[1]
        high = last + 1
    return random.integers(x.shape, low or 0, high)


@rule(aten.normal)
def normal(mean: Operand, std: Operand, size: Sequence[Dim] = (), *, result: DType) -> Tensor:
    shape = broadcast_shapes(size, *(x.shape for x in (mean, std) if isinstance(x, Tensor)))
    return random.normal(shape, result) * std + mean


@rule(aten.normal_functional)
def normal_like(x: Tensor, mean: Operand, std: Operand) -> Tensor:
    return normal(mean, std, x.shape, result=x.dtype)


rule(prims.normal)(lambda shape, *, mean, std, result, requires_grad: normal(mean, std, shape, result=result))
rule(aten.log_normal)(lambda x, mean, std: exp(normal_like(x, mean, std)))
rule(aten.exponential)(lambda x, rate: random.exponential(x.shape, x.dtype) / rate)


@rule(aten.cauchy)
def cauchy(x: Tensor, median: Operand, sigma: Operand) -> Tensor:
    return random.normal(x.shape, x.dtype) / random.normal(x.shape, x.dtype) * sigma + median


@rule(aten.geometric)
def geometric(x: Tensor, chance: Operand) -> Tensor:
    dtype = x.dtype.compute if x.dtype.is_float else float64
    return maximum(ceil(random.exponential(x.shape, dtype) / -log1p(-as_tensor(chance, dtype))), 1)


@rule(aten.bernoulli, aten.bernoulli_)
def bernoulli(x: Tensor, chance: Operand | None = None) -> Tensor:
    return random.bernoulli(x.shape, x if chance is None else chance).to(x.dtype)


@rule(aten.native_dropout)
def native_dropout(x: Tensor, ratio: Operand, train: bool | None) -> tuple[Tensor, Tensor]:
    return (x, full(x.shape, True)) if train is False else random.dropout(x, ratio)


@rule(aten.multinomial)
def multinomial(weights: Tensor, count: Dim, replacement: bool) -> Tensor:
    return random.choose(weights, count) if replacement else random.choose_distinct(weights, count)


@rule(aten._standard_gamma)
def standard_gamma(alpha: Tensor, _generator: None = None) -> Tensor:
    """Never zero, so that its logarithm is finite."""
    return maximum(random.gamma(alpha), math.ldexp(1, ml_dtypes.finfo(alpha.dtype.numpy).minexp))


@rule(aten._sample_dirichlet)
def sample_dirichlet(alpha: Tensor, _generator: None = None) -> Tensor:
    parts = standard_gamma(alpha).settled()
    return parts / reduce_sum(parts, -1, keepdims=True)
