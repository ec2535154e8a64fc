"""Tensors to NumPy arrays and back, with the types that NumPy has only through ml_dtypes."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
import torch

_NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_SAME_SIZE = {1: "uint8", 2: "int16", 4: "int32"}


class NoArrayForm(Exception):
    """A value that cannot be passed to or from a compiled module."""


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_array(value: Any) -> np.ndarray:
    """A dense copy of a tensor. A Python number gives a 0-d array."""
    if type(value) in _NUMBERS:
        return np.array(value, _NUMBERS[type(value)])
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value, order="C")
    if not isinstance(value, torch.Tensor):
        raise NoArrayForm(f"a {type(value).__name__} is neither a tensor nor a number")
    if value.layout != torch.strided or value.is_nested or value.is_quantized:
        raise NoArrayForm("sparse, nested and quantized tensors cannot be inputs or outputs")
    dense = value.detach().cpu().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
    name = dtype_name(dense.dtype)
    if hasattr(ml_dtypes, name):
        bits = dense.view(getattr(torch, _SAME_SIZE[dense.element_size()]))
        return bits.numpy().view(getattr(ml_dtypes, name))
    try:
        return dense.numpy()
    except TypeError as error:
        raise NoArrayForm(f"NumPy has no type for {name}") from error


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """A copy, which the caller may mutate."""
    array = np.array(array, order="C")
    if hasattr(ml_dtypes, array.dtype.name):
        bits = torch.from_numpy(array.view(_SAME_SIZE[array.itemsize]))
        return bits.view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def laid_out_like(example: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """A dense `tensor`, with its axes in the order in memory that those of `example` have."""
    strides = example.stride()
    if example.ndim != tensor.ndim or not all(isinstance(stride, int) and stride for stride in strides):
        return tensor
    order = sorted(range(example.ndim), key=lambda axis: -strides[axis])
    if order == sorted(order):
        return tensor
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)
