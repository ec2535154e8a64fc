"""The `openvino` backend: OpenVINO's ONNX frontend and its CPU plugin."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from harness.core.backend import Backend, Function
from harness.core.case import Data
from harness.core.failure import Failure, Kind, Outcome, failure_from, says_out_of_memory, says_unsupported
from harness.core.text import shorten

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
_NODE = re.compile(r"\.? (?:Operation )?name: .*| with name '.*?'| for \S+ node(?= has been)| node: opset.*")


def import_openvino() -> Any:
    """Imports OpenVINO without its model converter, whose import sends a usage event to Intel."""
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
            raise _failure(error, imported) from None
        positions = [_position(port.names, imported) for port in compiled.inputs]

        def run(inputs: Sequence[Data]) -> list[Data]:
            request = compiled.create_infer_request()
            try:
                for port, position in zip(compiled.inputs, positions, strict=True):
                    request.set_tensor(port, _to_tensor(inputs[position]))
                request.start_async()  # `infer` would also convert the outputs, and lose narrow types
                request.wait()
            except RuntimeError as error:
                raise _failure(error, imported) from None
            return [_from_tensor(tensor) for tensor in request.output_tensors]

        return run


def _position(names: set[str], model: OnnxModel) -> int:
    """Which of the model's inputs a port is. OpenVINO drops those that it does not need, and renames one
    after the result of a node that it takes for an identity, such as Dropout."""
    inputs = model.input_names
    for node in reversed(model.proto.graph.node):
        if names.isdisjoint(inputs) and not names.isdisjoint(node.output):
            names = set(node.input[:1])
    [name] = names.intersection(inputs)
    return inputs.index(name)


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


def _failure(error: Exception, model: OnnxModel) -> Failure:
    text = str(error)
    if says_out_of_memory(text):
        return failure_from(error)
    message = shorten(text)
    if lacking := _NO_RULE.search(text):
        ops = tuple(
            dict.fromkeys(
                re.sub(r"^ai\.onnx\.[\w.]+\.|^util::|-\d+$", "", op) for op in lacking[1].split(", ")
            )
        )
        return Failure(
            "no conversion rule", message, Outcome.UNSUPPORTED, kind=Kind.NO_LOWERING, op=ops[0], ops=ops
        )
    op, cause = "", text
    if failed := _FAILED_OP.search(text):
        op, cause = failed[1], failed[2]
    lines = (line for line in _PREAMBLE.sub("", cause).splitlines() if line.strip())
    check = _CHECK.search(cause)
    reason = model.reason_in(_NODE.sub("", next(lines, check[0] if check else "")))
    outcome = Outcome.UNSUPPORTED if says_unsupported(reason) else Outcome.ERROR
    return Failure(reason, message, outcome, kind=Kind.DIAGNOSTIC, op=op)
