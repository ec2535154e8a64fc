"""Casts."""

from __future__ import annotations

import math

from harness.lowering.core import casts
from harness.lowering.core.dtypes import DType, float8_e8m0fnu
from harness.lowering.core.elementwise import is_inf, where
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.protos import dtype_of
from harness.lowering.onnx.registry import Node, rule


def _cast(x: Tensor, dtype: DType, saturate: int, round_mode: str, opset: int) -> Tensor:
    if dtype == float8_e8m0fnu != x.dtype:
        return casts.to_exponent(x, round_mode, saturate=bool(saturate))
    if dtype.name.endswith("fnuz") and x.dtype.is_float and opset < 24:
        x = where(is_inf(x), math.nan, x.widened())  # from opset 24 on, infinities saturate too
    return casts.convert(x, dtype, saturate=bool(saturate) and dtype.is_narrow)


@rule("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up", node: Node) -> Tensor:
    return _cast(x, dtype_of(to), saturate, round_mode, node.opset)


@rule("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up", node: Node) -> Tensor:
    return _cast(x, like.dtype, saturate, round_mode, node.opset)


@rule("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return casts.bitcast(x, dtype_of(to))
