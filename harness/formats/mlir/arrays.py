"""Values in the forms that `iree-run-module` takes, and whether they fit a function's types."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from harness.core.dtypes import BY_MLIR_NAME, DTYPES, signless_name
from harness.core.errors import LoadError
from harness.core.text import one_line
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.reading import read_data

_TYPED = re.compile(r"((?:\d+x)*)([a-z][\w<>]*)(?:=(.*))?", re.DOTALL)
_SPELLINGS = {"cf64": "complex<f32>", "cf128": "complex<f64>"}
_MOST_ELEMENTS = 2**31


def read_arrays(file: Path) -> list[np.ndarray]:
    """A `.npy` file, which for IREE's tools may hold several arrays in a row."""
    raw = read_data(file)
    stream = io.BytesIO(raw)
    arrays: list[np.ndarray] = []
    try:
        while not arrays or stream.tell() < len(raw):
            arrays.append(np.lib.format.read_array(stream, allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise LoadError(f"{file}: cannot be read as a .npy array: {error}") from None
    return [array.astype(array.dtype.newbyteorder("="), order="C") for array in arrays]


def read_values(words: Iterable[str], folder: Path, where: object) -> list[np.ndarray]:
    """What stands after `--input=` or `--expected_output=`, for each such flag in turn."""
    values: list[np.ndarray] = []
    unread: dict[str, list[np.ndarray]] = {}
    for word in words:
        if not word.startswith(("@", "+", "*")) or re.match(r"\+[\d.]+$", word):
            values.append(_value(word, folder, where))
            continue
        if word[0] == "@" or word[1:] not in unread:  # the others go on from the last array that was read
            unread[word[1:]] = read_arrays(folder / word[1:])
        if not (left := unread[word[1:]]):
            raise LoadError(f"{folder / word[1:]}: has fewer arrays than {where} reads")
        values += [left.pop(0) for _ in range(len(left) if word[0] == "*" else 1)]
    return values


def _value(word: str, folder: Path, where: object) -> np.ndarray:
    typed = _TYPED.fullmatch(word)
    try:
        if typed is None or word in ("nan", "inf"):
            return np.array(int(word) if re.fullmatch(r"[+-]?\d+", word) else float(word))
        if (element := _SPELLINGS.get(typed[2], typed[2])) not in BY_MLIR_NAME:
            raise LoadError(f"{where}: unknown element type {typed[2]}")
        shape, dtype = [int(size) for size in typed[1].split("x")[:-1]], BY_MLIR_NAME[element].numpy
        content, size = typed[3] or "", math.prod(shape)
        if content.startswith("@"):
            raw = read_data(file := folder / content[1:])
            if len(raw) != size * dtype.itemsize:
                raise LoadError(
                    f"{file}: has {len(raw)} bytes, which do not make a {typed[1]}{typed[2]} array"
                )
            return np.frombuffer(raw, dtype).reshape(shape).copy()
        numbers = re.findall(r"[^\s\[\],]+", content) or ["0"]
        if len(numbers) not in (1, size) or size > _MOST_ELEMENTS:
            raise ValueError(f"it has {len(numbers):,} numbers for {size:,} elements")
        read = float if "float" in dtype.name or dtype.kind == "c" else int
        return np.resize(np.array([read(number) for number in numbers]).astype(dtype), shape)
    except (ValueError, OverflowError) as error:
        raise LoadError(f"{where}: cannot read the value '{one_line(word, 60)}': {error}") from None


def written_value(array: np.ndarray, type_text: str, file: Path) -> str:
    """The inverse of `read_values`. A tensor's bytes go to `file`."""
    if (declared := value_type(type_text)) and declared.scalar:
        return str(array.item() + 0)
    element = signless_name(array.dtype) or array.dtype.name
    element = next((spelt for spelt, name in _SPELLINGS.items() if name == element), element)
    typed = "x".join([*map(str, array.shape), element])
    if not array.size:
        return f"{typed}="
    file.write_bytes(array.tobytes())
    return f"{typed}=@{file.name}"


def with_dtype(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Restores an array's declared type.

    Files have integers without their sign, and numpy saves bfloat16 and its like as raw bytes.
    """
    same_bits = {array.dtype.kind, dtype.kind} <= {"i", "u"} or array.dtype.name.startswith("void")
    return array.view(dtype) if same_bits and array.itemsize == dtype.itemsize else array


def fitted(array: np.ndarray, type_text: str, what: str) -> np.ndarray:
    """The array as a value of this type. Raises LoadError if it is none."""
    if (declared := value_type(type_text)) is None:
        if array.dtype in DTYPES.values() and (type_text == "!hal.buffer_view" or "*" in type_text):
            return array
        raise LoadError(f"{what}: no array can be passed as {type_text}")
    whole, is_float = array.dtype.kind in "iub", "float" in declared.dtype.name
    if declared.scalar and array.size == 1 and (whole or (is_float and array.dtype.kind == "f")):
        return array.reshape(()).astype(declared.dtype)
    array = array.astype(np.int64) if whole and type_text.endswith("index>") else array
    array = with_dtype(array, declared.dtype)
    sizes = zip(declared.shape, array.shape, strict=False)
    fits = len(declared.shape) == array.ndim and all(wanted in (None, size) for wanted, size in sizes)
    if not fits or array.dtype != declared.dtype:
        raise LoadError(f"{what}: is {array.dtype.name}{list(array.shape)}, which does not fit {type_text}")
    return array
