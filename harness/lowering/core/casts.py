"""Conversions between element types. The small floats are encoded and decoded with integer arithmetic."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from harness.lowering.core import dtypes
from harness.lowering.core.builder import workaround
from harness.lowering.core.dtypes import (
    DType,
    bfloat16,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    int32,
    int64,
    integer,
)
from harness.lowering.core.elementwise import (
    apply,
    imag,
    is_nan,
    make_complex,
    minimum,
    pointwise,
    real,
    where,
)
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed


def convert(x: Tensor, dtype: DType, *, saturate: bool = False) -> Tensor:
    """Converts `x` to another element type.

    Floats round to nearest even, and towards zero into integers; integers wrap. With `saturate`, what is too
    large for a small float becomes its largest value instead of infinity or NaN.
    """
    source = x.dtype
    if source == dtype:
        return x if x.wide is None else Tensor(x.node, x.shape, dtype)
    if x.wide is not None:
        return convert(x.wide, dtype, saturate=saturate)
    if dtype.kind == "bool":
        return x != 0
    if dtype.is_complex:
        return make_complex(real(x).to(dtype.real), imag(x).to(dtype.real))
    if source.is_complex:
        return convert(real(x), dtype, saturate=saturate)
    if source != source.compute:
        return convert(_widen(x), dtype, saturate=saturate)
    if dtype != dtype.compute:
        return _narrow(x, dtype, saturate)
    if source.is_float and dtype.is_integer and dtype.bits < 64 and dtype != int32:
        # A direct conversion of a value out of range is poison; NumPy and onnxruntime wrap it.
        x = convert(x, int64 if dtype.bits == 32 else int32)
    if workaround("vmvx-casts") and (result := _convert_on_vmvx(x, dtype)) is not None:
        return result
    return pointwise("convert", x, dtype=dtype)


def _convert_on_vmvx(x: Tensor, dtype: DType) -> Tensor | None:
    """The conversions that VMVX lacks or gets wrong."""
    if x.dtype == float32 and dtype.is_integer:
        return pointwise("convert", where(x < 0, -apply("floor", -x), apply("floor", x)), dtype=dtype)
    if x.dtype == float64 and dtype.is_integer:
        bits = bitcast(x, dtypes.uint64)
        mantissa, exponent = (bits | 1 << 52) << 11, bits >> 52 & 0x7FF
        size = where(exponent < 1023, 0, mantissa >> (1023 + 63 - exponent & 63))
        return where(x < 0, -size, size).to(dtype)
    if x.dtype == float64:
        return _narrow(x, dtype, saturate=False)
    if dtype == float64 and not x.dtype.is_float and x.dtype.bits < 64:
        # Beside 2**52 + 2**51, whose last place is 1, an integer is the float's low bits.
        return bitcast(x.to(int64) + 0x4338000000000000, float64) - 1.5 * 2.0**52
    return None


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """The same bits as another type of the same width."""
    source = x.dtype
    if source.kind == "bool":
        return bitcast(x.to(dtypes.uint8), dtype)
    if dtype.kind == "bool":
        return bitcast(x, dtypes.uint8) != 0
    if source.bits != dtype.bits:
        raise Malformed(f"{source} and {dtype} differ in width")
    x = x.to(source)
    if source.bits < 8:
        code = pointwise("bitcast", x, dtype=dtypes.uint8) & (1 << source.bits) - 1
        return pointwise("bitcast", code, dtype=dtype) if dtype.is_float else code.to(dtype)
    return x if source == dtype else pointwise("bitcast", x, dtype=dtype)


@dataclass(frozen=True)
class _Format:
    mantissa: int  # bits
    bias: int
    largest: int  # the code of the largest finite value
    infinity: int | None
    nan: int | None
    sign: int  # the sign bit

    @property
    def has_negative_zero(self) -> bool:
        return self.nan != self.sign


@functools.cache
def _format(dtype: DType) -> _Format:
    info = ml_dtypes.finfo(dtype.numpy)

    def code(value: float) -> int | None:
        array = np.array(value).astype(dtype.numpy)
        kept = np.array_equal(array.astype(np.float64), value, equal_nan=True)
        return int(array.view(f"u{array.itemsize}")) if kept else None

    largest = code(float(info.max))
    assert largest is not None
    return _Format(info.nmant, 1 - info.minexp, largest, code(math.inf), code(math.nan), 1 << dtype.bits - 1)


def _in_hardware(dtype: DType) -> bool:
    names = {float16: "f16-casts", bfloat16: "bf16-casts"}
    return dtype in names and not workaround(names[dtype])


def _code_type(dtype: DType) -> DType:
    return integer(dtype.storage.bits, signed=False)


def _widen(x: Tensor) -> Tensor:
    if x.dtype.is_integer or _in_hardware(x.dtype):
        return pointwise("convert", x, dtype=x.dtype.compute)
    code = pointwise("bitcast", x, dtype=_code_type(x.dtype)).to(int32)
    if x.dtype == bfloat16:
        return bitcast(code << 16, float32)
    if x.dtype == float8_e8m0fnu:
        return bitcast(where(code == 0, 1 << 22, where(code == 255, 0x7FC00000, code << 23)), float32)
    form = _format(x.dtype)
    magnitude = code & form.sign - 1
    normal = bitcast((magnitude << 23 - form.mantissa) + (127 - form.bias << 23), float32)
    subnormal = magnitude.to(float32) * 2.0 ** (1 - form.bias - form.mantissa)
    value = where(magnitude < 1 << form.mantissa, subnormal, normal)
    if form.nan is not None:
        value = where(
            magnitude > form.largest if form.has_negative_zero else code == form.nan, math.nan, value
        )
    if form.infinity is not None:
        value = where(magnitude == form.infinity, math.inf, value)
    return bitcast(bitcast(value, int32) | (code & form.sign) << 32 - x.dtype.bits, float32)


def _narrow(x: Tensor, dtype: DType, saturate: bool) -> Tensor:
    if dtype.is_integer:
        if x.dtype.is_float:
            # ONNX leaves a value out of range undefined. ml_dtypes, its reference for these types, gives 0.
            low, high = dtype.limits
            x = where((x > low - 1) & (x < high + 1), x, 0)
        spare = 8 - dtype.bits
        return pointwise("bitcast", x.to(dtype.storage) << spare >> spare, dtype=dtype)
    if dtype == float8_e8m0fnu:
        return to_exponent(x, "nearest", saturate=saturate)
    x = x if x.dtype.is_float else x.to(float32)
    if _in_hardware(dtype):
        return pointwise("convert", x, dtype=dtype)
    return pointwise("bitcast", _encode(x, _format(dtype), saturate).to(_code_type(dtype)), dtype=dtype)


def _encode(x: Tensor, form: _Format, saturate: bool) -> Tensor:
    source, word = _format(x.dtype), integer(x.dtype.bits, signed=True)
    bits = bitcast(abs(x), word)
    shift = source.mantissa - form.mantissa
    code = (bits + ((1 << shift - 1) - 1) + (bits >> shift & 1) >> shift) - (
        source.bias - form.bias << form.mantissa
    )
    if form.bias != source.bias:
        # Adding a number whose last place is the smallest subnormal leaves the rounded code in the low bits.
        exponent = 1 - form.bias + shift
        subnormal = bitcast(abs(x) + 2.0**exponent, word) - (exponent + source.bias << source.mantissa)
        code = where(abs(x) < 2.0 ** (1 - form.bias), subnormal, code)
    overflow = form.largest if saturate else form.infinity or form.nan or form.largest
    code = where(code > form.largest, overflow, code)
    code = where(is_nan(x), form.largest if form.nan is None else form.nan, code)
    negative = bitcast(x, word) < 0
    return where(negative if form.has_negative_zero else negative & (code != 0), code | form.sign, code)


def to_exponent(x: Tensor, rounding: str, *, saturate: bool) -> Tensor:
    """To float8_e8m0fnu, which holds powers of two. `rounding` is "up", "down" or "nearest" (ties up)."""
    x = x.to(float32)
    bits = bitcast(x, int32) & 0x7FFFFFFF
    step = {"up": (1 << 23) - 1, "nearest": 1 << 22, "down": 0}[rounding]
    code = (minimum(bits, 0x7F800000) + step) >> 23
    # 2**-127, the smallest, is a subnormal float32, so the tie above it lies elsewhere.
    code = where(bits < 3 << 21 if rounding == "nearest" else bits <= 1 << 22, 0, code)
    code = minimum(code, 254) if saturate else where((bits < 1 << 22) | (bits > 254 << 23), 255, code)
    return pointwise("bitcast", where(is_nan(x), 255, code).to(dtypes.uint8), dtype=float8_e8m0fnu)
