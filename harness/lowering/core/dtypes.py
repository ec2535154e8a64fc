"""Element types. Signedness and the narrow formats live here, since MLIR sees only their storage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np

from harness.lowering.errors import Refuse

Kind = Literal["bool", "uint", "int", "float", "complex"]


@dataclass(frozen=True)
class DType:
    name: str  # as NumPy and ml_dtypes spell it
    kind: Kind
    bits: int

    def __repr__(self) -> str:
        return self.name

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(getattr(ml_dtypes, self.name, self.name))

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_complex(self) -> bool:
        return self.kind == "complex"

    @property
    def is_narrow(self) -> bool:
        """Stored one value to an `i8`: a float as its bit pattern, an integer as its value."""
        return (self.is_float and self.bits <= 8) or (self.is_integer and self.bits < 8)

    @property
    def storage(self) -> DType:
        if not self.is_narrow:
            return self
        return int8 if self.kind == "int" else uint8

    @property
    def compute(self) -> DType:
        """The type in which arithmetic on this one is done."""
        return float32 if self.is_float and self.bits < 32 else self.storage

    @property
    def real(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self, self)

    @property
    def mlir(self) -> str:
        if self.is_complex:
            return f"complex<{self.real.mlir}>"
        if self.storage.is_float:
            return "bf16" if self == bfloat16 else f"f{self.bits}"
        return f"i{self.storage.bits}"

    @property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and the highest finite value."""
        if self.is_float:
            info = ml_dtypes.finfo(self.numpy)
            return float(info.min), float(info.max)
        if self.kind == "int":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @property
    def extremes(self) -> tuple[Any, Any]:
        """The identities of maximum and minimum."""
        return (-np.inf, np.inf) if self.is_float else self.limits

    def stored(self, array: np.ndarray) -> np.ndarray:
        """An array of this type, as its storage type."""
        if not self.is_narrow:
            return array
        return array.view(np.uint8) if self.is_float else array.astype(self.storage.numpy)

    def restored(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `stored`."""
        if not self.is_narrow:
            return array
        return array.view(self.numpy) if self.is_float else array.astype(self.numpy)


_BY_NAME: dict[str, DType] = {}


def _define(name: str, kind: Kind, bits: int) -> DType:
    _BY_NAME[name] = DType(name, kind, bits)
    return _BY_NAME[name]


bool_ = _define("bool", "bool", 1)
int2, int4, int8, int16, int32, int64 = (_define(f"int{n}", "int", n) for n in (2, 4, 8, 16, 32, 64))
uint2, uint4, uint8, uint16, uint32, uint64 = (_define(f"uint{n}", "uint", n) for n in (2, 4, 8, 16, 32, 64))
float16, float32, float64 = (_define(f"float{n}", "float", n) for n in (16, 32, 64))
bfloat16 = _define("bfloat16", "float", 16)
float8_e4m3fn = _define("float8_e4m3fn", "float", 8)
float8_e4m3fnuz = _define("float8_e4m3fnuz", "float", 8)
float8_e5m2 = _define("float8_e5m2", "float", 8)
float8_e5m2fnuz = _define("float8_e5m2fnuz", "float", 8)
float8_e8m0fnu = _define("float8_e8m0fnu", "float", 8)
float6_e2m3fn = _define("float6_e2m3fn", "float", 6)
float6_e3m2fn = _define("float6_e3m2fn", "float", 6)
float4_e2m1fn = _define("float4_e2m1fn", "float", 4)
complex64, complex128 = (_define(f"complex{n}", "complex", n) for n in (64, 128))


def dtype_named(name: str) -> DType:
    if name not in _BY_NAME:
        raise Refuse(f"{'string' if name in ('object', 'str') else name} tensors are not supported")
    return _BY_NAME[name]


def integer(bits: int, *, signed: bool) -> DType:
    return _BY_NAME[f"{'int' if signed else 'uint'}{bits}"]


def complex_of(part: DType) -> DType:
    return complex128 if part.real == float64 else complex64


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
