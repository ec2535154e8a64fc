"""The `.npy` files through which a `command` backend gets its inputs and gives its outputs.

The format has no names for bfloat16, float8 and the 4-bit types. They go as void items that hold the bits,
one value an item, and the model says which type they are.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.core.backend import Check
from harness.core.case import Data
from harness.core.failure import Failure
from harness.formats.onnx.packed import is_narrow
from harness.formats.onnx.values import numpy_dtype, to_data


def write(folder: Path, role: str, values: Sequence[Data]) -> None:
    folder.mkdir(exist_ok=True)
    for index, value in enumerate(values):
        np.save(folder / f"{role}_{index}.npy", _as_stored(value), allow_pickle=False)


def _as_stored(value: Data) -> np.ndarray:
    array = np.asarray(value, order="C")
    if array.dtype == object:
        return array.astype(str)
    return array.view(f"V{array.itemsize}") if is_narrow(array.dtype) else array


def read_outputs(folder: Path, elem_types: Sequence[int]) -> list[Data]:
    """Reads the program's output files, without converting their dtypes. Raises Failure."""
    names = [f"output_{index}.npy" for index in range(len(elem_types))]
    written = {file.name for file in folder.glob("*") if re.fullmatch(r"output_\d+\.npy", file.name)}
    if absent := [name for name in names if name not in written]:
        raise Failure("an output file is missing", f"the command ended well, and wrote no {absent[0]}")
    if extra := sorted(written - set(names)):
        raise Failure("an output file too many", f"the command wrote {extra[0]}, and the last is {names[-1]}")
    return [_read(folder / name, elem_type) for name, elem_type in zip(names, elem_types, strict=True)]


def comparing_command(folder: Path, number: int, check: Check) -> list[str]:
    """For one file of `outputs` and of `expected`. Empty if numpy would not come to the harness's answer."""
    function, keywords = "assert_array_equal", dict[str, float](strict=True)
    if check.expected.dtype.kind in "fc" and not is_narrow(check.expected.dtype):
        function = "assert_allclose"
        keywords |= {"rtol": float(check.rtol), "atol": float(check.atol)}
    try:
        getattr(np.testing, function)(_as_stored(check.actual), _as_stored(check.expected), **keywords)
        differs = False
    except AssertionError:
        differs = True
    except TypeError:  # dtypes that numpy will not compare
        return []
    arguments = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
    code = f"import sys, numpy as np; np.testing.{function}(*map(np.load, sys.argv[1:]), {arguments})"
    files = [str(folder / side / f"output_{number}.npy") for side in ("outputs", "expected")]
    return ["python", "-c", code, *files] if differs == check.wrong else []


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
