"""The one table of element types, with their names in NumPy and in MLIR.

ONNX and PyTorch map their own types to NumPy's, so they need no column here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np

Kind = Literal["bool", "uint", "int", "float", "complex"]


@dataclass(frozen=True, eq=False)
class DType:
    """There is one of each, so two are equal only if they are the same."""

    name: str  # as NumPy and ml_dtypes spell it
    kind: Kind
    bits: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(getattr(ml_dtypes, self.name, self.name))

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def is_complex(self) -> bool:
        return self.kind == "complex"

    @cached_property
    def is_narrow(self) -> bool:
        """Stored one value to an `i8`: a float as its bit pattern, an integer as its value."""
        return (self.is_float and self.bits <= 8) or (self.is_integer and self.bits < 8)

    @cached_property
    def storage(self) -> DType:
        if not self.is_narrow:
            return self
        return int8 if self.kind == "int" else uint8

    @cached_property
    def compute(self) -> DType:
        """The type in which arithmetic on this one is done."""
        return float32 if self.is_float and self.bits < 32 else self.storage

    @cached_property
    def real(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self, self)

    @cached_property
    def signless(self) -> str:
        """MLIR's name for it, as a function's arguments have it: integers have no sign there."""
        if self.is_complex:
            return f"complex<{self.real.signless}>"
        if self.is_float:
            return "bf16" if self == bfloat16 else f"f{self.bits}{self.name.partition('_')[2].upper()}"
        return f"i{self.bits}"

    @cached_property
    def mlir(self) -> str:
        """The MLIR type in which our lowering stores it."""
        return self.storage.signless

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and the highest finite value."""
        if self.is_float:
            info = ml_dtypes.finfo(self.numpy)
            return float(info.min), float(info.max)
        if self.kind == "int":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    @cached_property
    def extremes(self) -> tuple[Any, Any]:
        """The identities of maximum and minimum."""
        return (-np.inf, np.inf) if self.is_float else self.limits

    def stored(self, array: np.ndarray) -> np.ndarray:
        """Converts an array of this type to the type that it is stored in."""
        if not self.is_narrow:
            return array
        return array.view(np.uint8) if self.is_float else array.astype(self.storage.numpy)

    def restored(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `stored`."""
        if not self.is_narrow:
            return array
        return array.view(self.numpy) if self.is_float else array.astype(self.numpy)


BY_NAME: dict[str, DType] = {}


def _named(name: str) -> DType:
    return BY_NAME[name]


def _define(name: str, kind: Kind, bits: int) -> DType:
    BY_NAME[name] = DType(name, kind, bits)
    return BY_NAME[name]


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

# A signless integer counts as signed.
BY_MLIR_NAME = {dtype.signless: dtype for dtype in BY_NAME.values() if dtype.kind != "uint"} | {
    f"{'s' if dtype.kind == 'int' else 'u'}i{dtype.bits}": dtype
    for dtype in BY_NAME.values()
    if dtype.is_integer
}
# Those that fill whole bytes, which are the ones that a compiled function can take and give.
DTYPES = {name: dtype.numpy for name, dtype in BY_MLIR_NAME.items() if dtype.bits >= 8 or dtype == bool_}
_ELEMENT = re.compile(r"(?:tensor<(?:[\d?]+x)*|vtensor<(?:\[[^\]]*\]|\*),\s*)(complex<\w+>|\w+)>$")


def dtype_of(tensor_type: str) -> np.dtype | None:
    """The dtype of a builtin or torch tensor type, such as `!torch.vtensor<[3],ui8>`."""
    element = _ELEMENT.search(tensor_type)
    return DTYPES.get(element[1]) if element else None


def signless_name(dtype: np.dtype) -> str | None:
    """MLIR's name for the element type of an argument. None for a type that cannot be one."""
    name = BY_NAME[dtype.name].signless if dtype.name in BY_NAME else None
    return name if name in DTYPES else None
