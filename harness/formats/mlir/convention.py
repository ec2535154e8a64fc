"""How values travel to and from a function that our lowering did not write."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.core.case import Data
from harness.core.dtypes import DTYPES, dtype_of
from harness.core.failure import Failure, Outcome

_BUILTIN = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(complex<\w+>|\w+)(?:, .*)?>")
_TORCH = re.compile(r"!torch\.v?tensor<\[([\d?, ]*)\], ?(complex<\w+>|\w+)>")
_ELEMENTS = DTYPES | {"index": np.dtype(np.int64)}
_TORCH_SCALARS = {"!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}


class Scalar(np.ndarray):
    """A value that is passed as a number, and not as a tensor of rank 0."""


class ValueType(NamedTuple):
    dtype: np.dtype
    shape: tuple[int | None, ...]  # None for a dynamic size
    scalar: bool = False


def value_type(text: str) -> ValueType | None:
    """Reads a type as MLIR prints it. None for one whose values cannot be passed as arrays."""
    if tensor := _BUILTIN.fullmatch(text) or _TORCH.fullmatch(text):
        shape = tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", tensor[1]))
        return ValueType(_ELEMENTS[tensor[2]], shape) if tensor[2] in _ELEMENTS else None
    dtype = _ELEMENTS.get(_TORCH_SCALARS.get(text, text))
    return None if dtype is None or dtype.kind == "c" else ValueType(dtype, (), scalar=True)


@dataclass(frozen=True)
class PlainTensors:
    """A tensor or a number is itself, and nothing else can be passed."""

    result_types: tuple[str, ...]
    argument_types: tuple[str, ...] = ()  # may be left out if all are tensors

    def pack(self, inputs: Sequence[Data]) -> list[np.ndarray]:
        arrays = [np.asarray(value) for value in inputs if isinstance(value, np.ndarray | np.generic)]
        if len(arrays) != len(inputs):
            message = "this frontend has no way to pass a sequence or an empty optional"
            raise Failure("sequence or optional input", message, Outcome.UNSUPPORTED)
        for number, declared in enumerate(map(value_type, self.argument_types[: len(arrays)])):
            if declared and declared.scalar:
                arrays[number] = arrays[number].view(Scalar)
        return arrays

    def unpack(self, arrays: Sequence[np.ndarray]) -> list[Data]:
        if len(arrays) != len(self.result_types):
            return list(arrays)
        return [_as_declared(array, text) for array, text in zip(arrays, self.result_types, strict=True)]


def _as_declared(array: np.ndarray, text: str) -> np.ndarray:
    """Converts a result to its declared type.

    The runtime drops signs, and picks its own width for scalars and indices.
    """
    plain, declared, dtype = np.asarray(array), value_type(text), dtype_of(text)
    if declared and (declared.scalar or text.endswith("index>")):
        return plain.astype(declared.dtype)
    if dtype is not None and dtype.kind == "u" and plain.dtype == f"i{dtype.itemsize}":
        return plain.view(dtype)
    return plain
