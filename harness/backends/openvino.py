"""The `openvino` backend: OpenVINO's ONNX frontend and its CPU plugin."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from harness.core.backend import Backend, Function
from harness.core.case import Data
from harness.core.failure import Failure, Kind, Outcome, failure_from, says_out_of_memory, says_unsupported
from harness.core.text import generalise, shorten

if TYPE_CHECKING:
    from harness.formats.onnx.model import OnnxModel

# By default the plugin computes in bfloat16 where the CPU has it, and quantises activations.
_PROPERTIES = {
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_NUM_THREADS": 1,
}
# OpenVINO's names for the types that NumPy lacks, and ONNX's.
_NARROW = {
    "bf16": "BFLOAT16",
    "f8e4m3": "FLOAT8E4M3FN",
    "f8e5m2": "FLOAT8E5M2",
    "f8e8m0": "FLOAT8E8M0",
    "f4e2m1": "FLOAT4E2M1",
    "i4": "INT4",
    "u4": "UINT4",
    "u2": "UINT2",
}
_NO_RULE = re.compile(r"No conversion rule found for operations: (.*)")
_FAILED_OP = re.compile(
    r"^-- (?:[\w.]+\.)?(\w+)(?:-\d+)? with a message:\n(.*?)(?=^-- |^Summary:|\Z)", re.M | re.S
)
_CHECK = re.compile(r"Check '.*' failed")
# What comes before the cause: the places that an exception passed, and the node with all its inputs.
_PREAMBLE = re.compile(
    r"^(?:Exception from |Check '|While validating |FrontEnd API failed with |Loading input model).*", re.M
)
_NODE_NAME = re.compile(r"\.? Operation name: .*| with name '.*?'| for \S+ node(?= has been)")


def import_openvino() -> Any:
    """Without its model converter, which we do not use, and whose import sends a usage event to Intel."""
    if "openvino" not in sys.modules:
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        try:
            import openvino  # noqa: F401
        finally:
            del sys.modules["openvino.tools.ovc"]
    return sys.modules["openvino"]


@dataclass
class OpenVinoBackend(Backend):
    """OpenVINO's CPU plugin, in float32"""

    requires: ClassVar[Mapping[str, str]] = {"openvino": "pip install '.[openvino]' in a clone"}

    def start(self, log: Path | None) -> None:
        self._core = import_openvino().Core()

    def compile(self, imported: OnnxModel, folder: Path) -> Function:
        file = imported.write(folder)  # only from a file does it find external data
        try:
            compiled = self._core.compile_model(self._core.read_model(file), "CPU", _PROPERTIES)
        except Exception as error:
            raise _failure(error) from None
        names = imported.input_names
        return lambda values: _run(compiled, dict(zip(names, values, strict=True)))


def _run(compiled: Any, feeds: Mapping[str, Data]) -> list[Data]:
    request = compiled.create_infer_request()
    try:
        for port in compiled.inputs:
            request.set_tensor(port, _to_tensor(feeds[_input_name(port, feeds)]))
        request.start_async()  # `infer` would also convert the outputs, and loses narrow types
        request.wait()
    except RuntimeError as error:
        raise _failure(error) from None
    return [_from_tensor(tensor) for tensor in request.output_tensors]


def _input_name(port: Any, feeds: Mapping[str, Data]) -> str:
    """It drops the inputs that nothing reads, so positions do not match."""
    [name] = port.names & feeds.keys() or {port.node.friendly_name}
    return name


def _to_tensor(value: Data) -> Any:
    import numpy as np
    from onnx import TensorProto
    from onnx.helper import np_dtype_to_tensor_dtype

    from harness.formats.onnx.packed import is_narrow, packed

    openvino = import_openvino()
    if value is None or isinstance(value, list):
        message = "OpenVINO's inputs are tensors, and one here is a sequence or an empty optional"
        raise Failure("sequence or optional input", message, Outcome.UNSUPPORTED)
    if value.dtype == object:
        return openvino.Tensor(value.astype(str))
    if not is_narrow(value.dtype):
        return openvino.Tensor(np.array(value, order="C"))
    elem_type = np_dtype_to_tensor_dtype(value.dtype)
    name = next((name for name, theirs in _NARROW.items() if getattr(TensorProto, theirs) == elem_type), None)
    if name is None:
        raise Failure(f"no type for {value.dtype}", f"OpenVINO has no {value.dtype}", Outcome.UNSUPPORTED)
    tensor = openvino.Tensor(getattr(openvino.Type, name), value.shape)
    tensor.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(packed(value), np.uint8)
    return tensor


def _from_tensor(tensor: Any) -> Data:
    from onnx import TensorProto

    from harness.formats.onnx.packed import unpacked

    name = tensor.element_type.get_type_name()
    if name == "string":
        return tensor.str_data.astype(object)
    if name in _NARROW:
        return unpacked(tensor.data.tobytes(), getattr(TensorProto, _NARROW[name]), list(tensor.shape))
    return tensor.data.copy()


def _failure(error: Exception) -> Failure:
    text = str(error)
    if says_out_of_memory(text):
        return failure_from(error)
    message = shorten(text)
    if lacking := _NO_RULE.search(text):
        ops = tuple(dict.fromkeys(re.sub(r"^ai\.onnx\.\w+\.|-\d+$", "", op) for op in lacking[1].split(", ")))
        return Failure(
            "no conversion rule", message, Outcome.UNSUPPORTED, kind=Kind.NO_LOWERING, op=ops[0], ops=ops
        )
    op, cause = "", text
    if failed := _FAILED_OP.search(text):
        op, cause = failed[1], failed[2]
    lines = (line for line in _PREAMBLE.sub("", cause).splitlines() if line.strip())
    check = _CHECK.search(cause)
    reason = generalise(_NODE_NAME.sub("", next(lines, check[0] if check else "")), keep_quoted=False)
    outcome = Outcome.UNSUPPORTED if says_unsupported(reason) else Outcome.ERROR
    return Failure(reason, message, outcome, kind=Kind.DIAGNOSTIC, op=op)
