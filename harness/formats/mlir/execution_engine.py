"""Calling a module in the LLVM dialect on numpy arrays, with MLIR's ExecutionEngine."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir.execution_engine import ExecutionEngine

from harness.formats.mlir.convention import Scalar, ValueType
from harness.formats.mlir.to_llvm import parse

ASSERTION = "an assertion fails: "
_WORDS = {1: ctypes.c_uint8, 2: ctypes.c_uint16, 4: ctypes.c_uint32, 8: ctypes.c_uint64}


class LoopFunction:
    """With a `fill`, for a module lowered with checks: all memory that it allocates starts as that byte."""

    def __init__(
        self,
        bytecode: bytes,
        entry: str,
        results: Sequence[ValueType],
        optimise: bool,
        fill: int | None = None,
    ) -> None:
        """Raises RuntimeError if LLVM cannot compile or link it."""
        self._entry, self._results, self._fill = entry, results, fill
        self._memory: list[np.ndarray] = []
        self._engine = ExecutionEngine(parse(bytecode), opt_level=2 if optimise else 0)
        self._callbacks = {
            "_mlir_memref_to_llvm_alloc": ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)(self._allocate),
            "_mlir_memref_to_llvm_free": ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda address: None),
            # An assertion prints and aborts, which would lose the C library's buffer.
            "puts": ctypes.CFUNCTYPE(None, ctypes.c_char_p)(
                lambda text: os.write(2, ASSERTION.encode() + text)
            ),
        }
        for name, callback in self._callbacks.items() if fill is not None else ():
            self._engine.raw_register_runtime(name, ctypes.cast(callback, ctypes.c_void_p))
        self._engine.lookup(entry)

    def _allocate(self, size: int) -> int:
        try:
            self._memory.append(np.full(size + 1, self._fill, np.uint8))
        except (MemoryError, ValueError):
            os.write(2, f"{ASSERTION}a tensor of {size} bytes cannot be had".encode())
            os.abort()
        return self._memory[-1].ctypes.data

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        # Copies, since bufferization lets a function write to its arguments.
        arrays = [np.array(array, order="C", subok=True) for array in inputs]
        arguments = [_argument(array) for array in arrays]
        fields = [(f"result{i}", _result_type(result)) for i, result in enumerate(self._results)]
        returned = type("Results", (ctypes.Structure,), {"_fields_": fields})()
        if len(fields) == 1 and self._results[0].scalar:  # a lone number is returned, and all else written
            arguments.append(ctypes.pointer(returned))
        elif fields:
            arguments.insert(0, ctypes.pointer(ctypes.pointer(returned)))
        self._engine.invoke(self._entry, *arguments)
        return [_read(getattr(returned, name), t) for (name, _), t in zip(fields, self._results, strict=True)]


def _result_type(result: ValueType) -> Any:
    """A memref descriptor is two pointers, an offset, the sizes and the strides: all 64-bit words."""
    return _WORDS[result.dtype.itemsize] if result.scalar else ctypes.c_int64 * (3 + 2 * len(result.shape))


def _argument(array: np.ndarray) -> Any:
    if isinstance(array, Scalar):
        return ctypes.c_void_p(array.ctypes.data)
    strides = [stride // array.itemsize for stride in array.strides]
    words = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return ctypes.pointer(ctypes.pointer((ctypes.c_int64 * len(words))(*words)))


def _read(words: Any, result: ValueType) -> np.ndarray:
    dtype, rank = result.dtype, len(result.shape)
    if result.scalar:
        array = np.array(words, f"u{dtype.itemsize}").view(dtype)
    else:
        start, shape, strides = words[1] + words[2] * dtype.itemsize, words[3 : 3 + rank], words[3 + rank :]
        if 0 in shape:
            return np.empty(shape, dtype)
        span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(start)
        byte_strides = [stride * dtype.itemsize for stride in strides]
        array = np.ndarray(shape, dtype, memoryview(memory), strides=byte_strides).copy()
    # LLVM leaves the upper bits of a stored i1 unspecified.
    return np.asarray(array.view(np.uint8) & 1 != 0) if dtype == np.bool_ else array
