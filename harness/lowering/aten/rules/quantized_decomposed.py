"""The `quantized_decomposed` ops, which PT2E quantisation puts into a program.

A code is decided by one rounding, so each op must do its arithmetic in PyTorch's own order and types.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch

from harness.lowering.aten.registry import OWN_TYPES, decomposition, rule
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import DType, float32, float64, uint8
from harness.lowering.core.elementwise import clip, maximum, minimum
from harness.lowering.core.functions import round_even
from harness.lowering.core.reduction import reduce_max, reduce_min
from harness.lowering.core.tensor import Operand, Tensor

_OPS = "quantized_decomposed::"


def _eager_kernel(name: str) -> Callable[..., Any]:
    """PyTorch's kernel for the op, which is written in ATen ops. It is loaded with the op's definition."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module("torch.ao.quantization.fx._decomposed"), name)(*args, **kwargs)

    return kernel


for _name in (
    *("quantize_per_channel", "dequantize_per_channel", "quantize_per_token", "dequantize_per_token"),
    *("dequantize_per_channel_group", "choose_qparams_per_token_asymmetric", "convert_element_type"),
):
    decomposition(_OPS + _name)(_eager_kernel(_name))
OWN_TYPES.add(decomposition(_OPS + "choose_qparams_per_token")(_eager_kernel("choose_qparams_per_token")))

# The kernels of the ops below read values, so they cannot run on fake tensors.


def _number(value: Operand, dtype: DType) -> Tensor:
    """A parameter that one overload has as a number, and another as a tensor of one element."""
    return as_tensor(value, dtype).scalar()


@rule(_OPS + "quantize_per_tensor")
def quantize_per_tensor(
    x: Tensor, scale: Operand, zero_point: Operand, low: Operand, high: Operand, _dtype: DType
) -> Tensor:
    steps = round_even(x.to(float32) * (1 / _number(scale, float64)).to(float32))
    return clip(steps + _number(zero_point, float32), _number(low, float32), _number(high, float32))


@rule(_OPS + "dequantize_per_tensor")
def dequantize_per_tensor(
    codes: Tensor, scale: Operand, zero_point: Operand, *_: Any, out_dtype: DType | None, result: DType
) -> Tensor:
    steps = (codes.to(result) - _number(zero_point, result)).settled()
    return steps.widened() * _number(scale, result.compute)


@decomposition(_OPS + "quantize_per_channel_group")
def quantize_per_channel_group(
    x: Any, scales: Any, zero_points: Any, low: int, high: int, dtype: torch.dtype, group_size: int = 128
) -> Any:
    """Each group is a token."""
    groups = x.reshape(-1, min(group_size, x.shape[-1]))
    parameters = (scales.reshape(-1, 1), zero_points.reshape(-1, 1))
    return _eager_kernel("quantize_per_token")(groups, *parameters, low, high, dtype).reshape(x.shape)


@decomposition(_OPS + "fake_quant_per_channel")
def fake_quant_per_channel(x: Any, scales: Any, zero_points: Any, axis: int, low: int, high: int) -> Any:
    return torch.fake_quantize_per_channel_affine(x, scales.float(), zero_points.int(), axis, low, high)


def _span(x: Tensor) -> tuple[Tensor, Tensor]:
    """The range of `x`, widened to hold zero."""
    return minimum(reduce_min(x), 0), maximum(reduce_max(x), 0)


def _step(width: Tensor, count: float, eps: float) -> Tensor:
    return maximum((width.settled() / count).settled().to(float32), eps)[None]


@rule(_OPS + "choose_qparams")
def choose_qparams(x: Tensor, low: int, high: int, eps: float, _dtype: DType) -> list[Tensor]:
    least, most = _span(x)
    scale = _step(most - least, high - low, eps)
    return [scale, clip(low - round_even(least.to(float32) / scale), low, high)]


@rule(_OPS + "choose_qparams_symmetric")
def choose_qparams_symmetric(x: Tensor, low: int, high: int, eps: float, dtype: DType) -> list[Tensor]:
    least, most = _span(x)
    return [
        _step(maximum(-least, most), (high - low) / 2, eps),
        as_tensor(128 if dtype == uint8 else 0)[None],
    ]
