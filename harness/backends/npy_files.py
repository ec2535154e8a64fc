"""The `.npy` files through which a `command` backend gets its inputs and gives its outputs.

The format has no names for bfloat16, float8 and the 4-bit types. They go as void items that hold the bits,
one value an item, and the model says which type they are.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.core.case import Data
from harness.core.failure import Failure
from harness.formats.onnx.packed import is_narrow
from harness.formats.onnx.values import numpy_dtype, to_data


def write(folder: Path, role: str, values: Sequence[Data]) -> None:
    folder.mkdir(exist_ok=True)
    for index, value in enumerate(values):
        array = np.asarray(value, order="C")
        if array.dtype == object:
            array = array.astype(str)
        elif is_narrow(array.dtype):
            array = array.view(f"V{array.itemsize}")
        np.save(folder / f"{role}_{index}.npy", array, allow_pickle=False)


def read_outputs(folder: Path, elem_types: Sequence[int]) -> list[Data]:
    """No value is converted: an output of another dtype must show as one. Raises Failure."""
    names = [f"output_{index}.npy" for index in range(len(elem_types))]
    written = {file.name for file in folder.glob("*") if re.fullmatch(r"output_\d+\.npy", file.name)}
    if absent := [name for name in names if name not in written]:
        raise Failure("an output file is missing", f"the command ended well, and wrote no {absent[0]}")
    if extra := sorted(written - set(names)):
        raise Failure("an output file too many", f"the command wrote {extra[0]}, and the last is {names[-1]}")
    return [_read(folder / name, elem_type) for name, elem_type in zip(names, elem_types, strict=True)]


def _read(path: Path, elem_type: int) -> Data:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        message = f"{path.name} must be a .npy file with no pickled objects: {error}"
        raise Failure("an output file cannot be read", message) from None
    if elem_type and is_narrow(declared := numpy_dtype(elem_type)) and array.dtype == f"V{declared.itemsize}":
        return array.view(declared)
    return to_data(array.astype(array.dtype.newbyteorder("="), copy=False))
