"""iree-test-suites' `onnx_ops` folders: torch-onnx MLIR, raw arrays and `iree-run-module` flags."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from harness.core.case import Data, DataSet, Subject, Tolerance
from harness.core.errors import LoadError
from harness.formats.mlir.handles import IREE_FLAGS_FILE
from harness.formats.mlir.onnx_values import NotOnnx, element_type
from harness.formats.mlir.torch_onnx import read_mlir
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.reading import read_bytes
from harness.formats.onnx.values import LFS_MESSAGE, LFS_POINTER, check_inputs, numpy_dtype

_FLAG = re.compile(r"--(input|expected_output)=\"?((?:\d+x)*)([\w<>]+)=@(.+?)\"?")
_TOLERANCE = Tolerance(rtol=1e-3, atol=1e-7)  # they are onnx's node cases, with its stored outputs


def read_iree_folder(folder: Path) -> Subject:
    model = read_mlir(folder / "model.mlir")
    if not isinstance(model, OnnxModel):
        return Subject(model, ())
    file, graph = folder / IREE_FLAGS_FILE, model.proto.graph
    flags: dict[str, list[re.Match[str]]] = {"input": [], "expected_output": []}
    for number, line in enumerate(read_bytes(file).decode("utf-8-sig", "replace").splitlines(), start=1):
        if flag := _FLAG.fullmatch(line.strip()):
            flags[flag[1]].append(flag)
        elif line.strip() and not line.lstrip().startswith(("#", "//")):
            raise LoadError(f"{file}: line {number} is not --input or --expected_output=SHAPExTYPE=@FILE")
    inputs = _arrays(file, flags["input"], graph.input)
    check_inputs(inputs, graph.input, str(file))
    expected = _arrays(file, flags["expected_output"], graph.output) if flags["expected_output"] else None
    return Subject(model, [DataSet(inputs, expected)], tolerance=_TOLERANCE)


def _arrays(file: Path, flags: list[re.Match[str]], declared: Sequence[onnx.ValueInfoProto]) -> list[Data]:
    if len(flags) != len(declared):
        raise LoadError(f"{file}: gives {len(flags)} values where the model has {len(declared)}")
    return [_array(file, flag, value) for flag, value in zip(flags, declared, strict=True)]


def _array(flags_file: Path, flag: re.Match[str], declared: onnx.ValueInfoProto) -> np.ndarray:
    file, shape = flags_file.parent / flag[4], [int(dim) for dim in flag[2].split("x") if dim]
    try:
        dtype = numpy_dtype(element_type(flag[3]))
    except (NotOnnx, KeyError):
        raise LoadError(f"{flags_file}: unknown element type {flag[3]}") from None
    elem_type = declared.type.tensor_type.elem_type
    if elem_type and numpy_dtype(elem_type).name == f"u{dtype.name}":  # the flags' integers have no sign
        dtype = numpy_dtype(elem_type)
    raw = read_bytes(file)
    if raw.startswith(LFS_POINTER):
        raise LoadError(f"{file}: {LFS_MESSAGE}")
    if len(raw) != math.prod(shape) * dtype.itemsize:
        raise LoadError(f"{file}: has {len(raw)} bytes, which do not make a {flag[2]}{flag[3]} array")
    return np.frombuffer(raw, dtype).reshape(shape).copy()
