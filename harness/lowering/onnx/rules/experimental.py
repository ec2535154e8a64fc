"""Experimental ops that the standard has dropped, and that old files hold. Activations are with their kin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.lowering.core.builder import current
from harness.lowering.core.creation import constant, full
from harness.lowering.core.dims import Dim, nonnegative
from harness.lowering.core.dtypes import float32
from harness.lowering.core.layout import along
from harness.lowering.core.slicing import extract
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.protos import dtype_of
from harness.lowering.onnx.registry import rule


@rule("Scale")
def scale_(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return x * scale


@rule("ImageScaler")
def image_scaler(x: Tensor, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Tensor:
    return (x * scale + (along(constant(bias, float32), 1, x) if bias else 0)).to(x.dtype)


@rule("Crop")
def crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """`border` is left, top, right and bottom. `scale` is the result's height and width, if given."""
    if x.rank != 4 or len(border) != 4 or len(scale) not in (0, 2) or min(border) < 0:
        raise Malformed("it needs an input of rank 4, four borders of 0 or more, and a scale of two sizes")
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    fits = (height >= 0) * (width >= 0) * (top + height <= x.shape[2]) * (left + width <= x.shape[3])
    current().require(fits, "the crop does not fit the image")
    return extract(x, [0, 0, top, left], [*x.shape[:2], nonnegative(height), nonnegative(width)])


def _shape_to_fill(
    x: Tensor | None, *, shape: Sequence[int] = (), input_as_shape: int = 0, extra_shape: Sequence[int] = ()
) -> list[Dim]:
    if x is None:
        return [*shape]
    return [*(map(nonnegative, x.dims()) if input_as_shape else x.shape), *extra_shape]


@rule("ConstantFill")
def constant_fill(x: Tensor | None = None, *, value: float = 0.0, dtype: int = 1, **form: Any) -> Tensor:
    return full(_shape_to_fill(x, **form), value, dtype_of(dtype))


@rule("GivenTensorFill")
def given_tensor_fill(x: Tensor | None = None, *, values: Sequence[float], **form: Any) -> Tensor:
    return constant(values, float32).reshape(_shape_to_fill(x, **form))


@rule("MemcpyFromHost", "MemcpyToHost")  # onnxruntime writes them into a model that it has saved for a GPU
def memcpy(x: Tensor) -> Tensor:
    return x
