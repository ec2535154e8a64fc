"""The arrays that `--input NAME=FILE` gives, from `.npy`, `.npz` and `.pb` files."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path

import numpy as np

from harness.core.errors import LoadError
from harness.core.options import mark_used


def read_given(name: str, file: Path) -> np.ndarray:
    """The value of the input `name`, which the caller knows that its model has. Raises LoadError."""
    mark_used("--input", [name])
    return read_array(Path(file), name)


def read_array(file: Path, name: str) -> np.ndarray:
    """Reads an array from a file. From a `.npz` file with several, the one called `name`."""
    if file.suffix.lower() == ".pb":
        return _read_tensor(file)
    try:
        with file.open("rb") as stream:
            if not stream.peek(2).startswith(b"PK"):
                array = np.lib.format.read_array(stream, allow_pickle=False)
            else:
                arrays = np.load(stream, allow_pickle=False)
                if name not in arrays and len(arrays) != 1:
                    raise LoadError(f"{file}: has no array '{name}'; it has {', '.join(arrays) or 'none'}")
                array = np.asarray(arrays[name if name in arrays else arrays.files[0]])
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise LoadError(f"{file}: cannot be read as a .npy array or a .npz file: {error}") from None
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _read_tensor(file: Path) -> np.ndarray:
    import onnx

    from harness.formats.onnx.reading import read_bytes
    from harness.formats.onnx.values import parse_value

    return np.asarray(parse_value(read_bytes(file), onnx.TypeProto(), str(file))[1])
