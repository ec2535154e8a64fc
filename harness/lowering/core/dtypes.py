"""Element types as rules use them: those of the one table, and how two of them combine."""

from __future__ import annotations

import functools

from harness.core.dtypes import (  # noqa: F401 (rules import them from here)
    BY_NAME,
    DType,
    bfloat16,
    bool_,
    complex64,
    complex128,
    float4_e2m1fn,
    float6_e2m3fn,
    float6_e3m2fn,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    int2,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint2,
    uint4,
    uint8,
    uint16,
    uint32,
    uint64,
)
from harness.lowering.errors import Refuse


def dtype_named(name: str) -> DType:
    if name not in BY_NAME:
        raise Refuse(f"{'string' if name in ('object', 'str') else name} tensors are not supported")
    return BY_NAME[name]


def integer(bits: int, *, signed: bool) -> DType:
    return BY_NAME[f"{'int' if signed else 'uint'}{bits}"]


def complex_of(part: DType) -> DType:
    return complex128 if part.real == float64 else complex64


@functools.cache
def promote(a: DType, b: DType) -> DType:
    """The common type of two tensors: the higher kind wins, then the greater width."""
    if a == b:
        return a
    order = ("bool", "uint", "int", "float", "complex")
    low, high = sorted((a, b), key=lambda dtype: (order.index(dtype.kind), dtype.bits))
    if high.is_complex:
        return complex128 if low == float64 else high
    if low.is_float and low.bits == high.bits:
        return float32
    if (low.kind, high.kind) == ("uint", "int") and low.bits >= high.bits:
        return integer(min(64, 2 * low.bits), signed=True)
    return high
