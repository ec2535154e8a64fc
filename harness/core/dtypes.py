"""MLIR's names for numpy's dtypes."""

from __future__ import annotations

import re

import ml_dtypes
import numpy as np

DTYPES: dict[str, np.dtype] = {
    name: np.dtype(dtype)
    for name, dtype in {
        "i1": np.bool_,
        **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"si{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "bf16": ml_dtypes.bfloat16,
        "f8E4M3FN": ml_dtypes.float8_e4m3fn,
        "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
        "f8E5M2": ml_dtypes.float8_e5m2,
        "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
        "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
        "complex<f32>": np.complex64,
        "complex<f64>": np.complex128,
    }.items()
}
_ELEMENT = re.compile(r"(?:tensor<(?:[\d?]+x)*|vtensor<(?:\[[^\]]*\]|\*),\s*)(complex<\w+>|\w+)>$")


def dtype_of(tensor_type: str) -> np.dtype | None:
    """The dtype of a builtin or torch tensor type, such as `!torch.vtensor<[3],ui8>`."""
    element = _ELEMENT.search(tensor_type)
    return DTYPES.get(element[1]) if element else None


def signless_name(dtype: np.dtype) -> str | None:
    if dtype.kind == "u":
        return f"i{dtype.itemsize * 8}"
    return next((name for name, known in DTYPES.items() if known == dtype), None)
