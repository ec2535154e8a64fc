"""An ONNX model, and what the engine and triage can do with one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.case import Data, DataSet, Model
from harness.core.files import write_atomically

if TYPE_CHECKING:
    import onnx

    from harness.core.specimen import Specimen


@dataclass(frozen=True)
class OnnxModel(Model):
    """Inputs are the graph's inputs that have no initializer, in order."""

    format = "onnx"
    expansion = "function body"

    proto: onnx.ModelProto  # external data stays on disk
    path: Path | None = None  # its file, beside which the external data lies
    torch_onnx: str | None = None  # the MLIR text it was read from, which upstream compiles as it is

    @property
    def input_names(self) -> list[str]:
        from harness.formats.onnx.graphs import runtime_inputs

        return [value.name for value in runtime_inputs(self.proto.graph)]

    @property
    def folder(self) -> Path | None:
        """Where its external data lies."""
        return self.path.parent if self.path else None

    def lower(self, profile: Any) -> Any:
        from harness.lowering import lower_onnx

        return lower_onnx(self.proto, base_dir=self.folder, profile=profile)

    def op_support(self) -> Sequence[Any]:
        from harness.lowering import onnx_op_support

        return onnx_op_support(self.proto)

    def specialised(self, shapes: Sequence[tuple[int, ...] | None]) -> OnnxModel:
        import onnx

        from harness.formats.onnx.graphs import copied, runtime_inputs

        proto = copied(self.proto)
        for value, shape in zip(runtime_inputs(proto.graph), shapes, strict=True):
            if shape is not None and value.type.HasField("tensor_type"):
                value.type.CopyFrom(
                    onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape)
                )
        return replace(self, proto=proto, torch_onnx=None)

    def specimen(self, inputs: Sequence[Data], expected: Sequence[Data] | None) -> Specimen:
        from harness.formats.onnx.cutting.specimen import onnx_specimen

        return onnx_specimen(self, inputs, expected)

    def save(self, folder: Path, data_sets: Sequence[DataSet]) -> None:
        from harness.formats.onnx.folders import write_case_folder

        if self.torch_onnx:
            write_atomically(folder / "model.mlir", self.torch_onnx)
        else:
            write_case_folder(folder, self.proto, data_sets, base_dir=self.folder)
