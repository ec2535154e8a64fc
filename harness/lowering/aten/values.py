"""PyTorch's types and tensors as ours."""

from __future__ import annotations

from collections.abc import Hashable

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import _disable_current_modes, is_traceable_wrapper_subclass

from harness.lowering.core.creation import constant
from harness.lowering.core.dtypes import DType, dtype_named
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse

_SAME_SIZE = {1: torch.uint8, 2: torch.int16}


def our_dtype(dtype: torch.dtype) -> DType:
    return dtype_named(str(dtype).removeprefix("torch."))


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def require_dense(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Refuse("sparse, nested and quantized tensors are not supported")


def identity(tensor: torch.Tensor) -> Hashable:
    """Equal for tied weights, which a saved program has as separate tensors on the same memory."""
    require_dense(tensor)
    if is_traceable_wrapper_subclass(tensor) or is_fake(tensor) or tensor.numel() == 0:
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()


def shared_constant(tensor: torch.Tensor) -> Tensor:
    """A parameter or another constant, in the memory that PyTorch holds it in."""
    require_dense(tensor)
    dtype = our_dtype(tensor.dtype)
    if tensor.is_meta or is_fake(tensor):
        raise Refuse("a constant has no values: it is a meta or a fake tensor")
    with _disable_current_modes():
        conjugate, negative = tensor.is_conj(), tensor.is_neg()
        plain = tensor.detach().cpu()
        plain = plain._conj() if conjugate else plain
        plain = plain._neg_view() if negative else plain
        if dtype.is_float and dtype.bits <= 16:  # NumPy knows most of these only through ml_dtypes
            plain = plain.view(_SAME_SIZE[plain.element_size()])
        array = plain.numpy().view(dtype.numpy)
    array = array.conj() if conjugate else array
    return constant(-array if negative else array, dtype)
