"""Tensors of the types that NumPy lacks, as bytes in ONNX's layout, which runtimes share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper


def is_narrow(dtype: np.dtype) -> bool:
    """Whether it is a type of ml_dtypes, such as bfloat16, a float8 or int4."""
    return dtype.type.__module__ == "ml_dtypes"


def packed(array: np.ndarray) -> bytes:
    """Values of fewer than eight bits share bytes, the first in the lowest bits."""
    return numpy_helper.from_array(array).raw_data


def unpacked(raw: bytes, elem_type: int, shape: Sequence[int]) -> np.ndarray:
    return numpy_helper.to_array(onnx.TensorProto(data_type=elem_type, dims=shape, raw_data=raw))
