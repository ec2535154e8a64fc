"""Tensors made from nothing: constants, run-time integers and indices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from harness.lowering.core.dims import Dim, Sym, is_static
from harness.lowering.core.dtypes import DType, bool_, complex64, dtype_named, float32, float64, int64
from harness.lowering.core.nodes import Constant, Iota, View
from harness.lowering.core.scalar import object_array
from harness.lowering.core.tensor import Operand, Tensor


def constant(values: Any, dtype: DType | None = None) -> Tensor:
    """A constant from a number, nested lists or an array. An array of the right type is not copied."""
    array = np.asarray(values)
    dtype = dtype or dtype_named(array.dtype.name)
    return Tensor(Constant(dtype.stored(array.astype(dtype.numpy, copy=False))), array.shape, dtype)


def vector(items: Sequence[Dim]) -> Tensor:
    """An int64 tensor of sizes. Arithmetic on it stays symbolic, and `dims()` gives the sizes back."""
    if is_static(*items):
        return constant(np.array(items, np.int64))
    return Tensor(Constant(object_array(items)), (len(items),), int64)


def natural_dtype(value: Operand) -> DType:
    if isinstance(value, Tensor):
        return value.dtype
    if isinstance(value, bool | np.bool_):
        return bool_
    if isinstance(value, int | np.integer | Sym):
        return int64
    return complex64 if isinstance(value, complex) else float32


def as_tensor(value: Operand, dtype: DType | None = None) -> Tensor:
    dtype = dtype or natural_dtype(value)
    if isinstance(value, Tensor):
        return value.to(dtype)
    if isinstance(value, Sym):
        return Tensor(Constant(object_array([value]).reshape(())), (), int64).to(dtype)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return constant(value, float64).to(dtype)
    return constant(value, dtype)


def full(shape: Iterable[Dim], value: Operand, dtype: DType | None = None) -> Tensor:
    element = as_tensor(value, dtype).scalar()
    return Tensor(View(element, ()), shape, element.dtype)


def grid(shape: Iterable[Dim]) -> list[Tensor]:
    """For each axis, every element's index along it. With `take`, any op is a function of these."""
    shape = tuple(shape)
    return [Tensor(Iota(axis), shape, int64) for axis in range(len(shape))]


def arange(size: Dim) -> Tensor:
    return grid([size])[0]
