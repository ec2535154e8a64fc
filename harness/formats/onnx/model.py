"""An ONNX model, and what the engine and triage can do with one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.case import Data, DataSet, Model, Shapes
from harness.core.files import write_atomically
from harness.core.text import generalise

if TYPE_CHECKING:
    import onnx

    from harness.core.rounding import WideFunction
    from harness.core.specimen import Specimen


@dataclass(frozen=True)
class OnnxModel(Model):
    """Inputs are the graph's inputs that have no initializer, in order."""

    format = "onnx"
    expansion = "function body"

    proto: onnx.ModelProto  # external data stays on disk
    path: Path | None = None  # names it, in the folder to which its external data is relative
    torch_onnx: str | None = None  # the MLIR text it was read from, which upstream compiles as it is
    input_shapes: tuple[Shapes, ...] = ()  # of the data sets that it is about to run on
    may_specialise: bool = False
    torch_onnx_entry: tuple[str, tuple[str, ...]] | None = None  # its function and result types, if known

    @property
    def input_names(self) -> list[str]:
        from harness.formats.onnx.graphs import runtime_inputs

        return [value.name for value in runtime_inputs(self.proto.graph)]

    @property
    def folder(self) -> Path | None:
        """Where its external data lies."""
        return self.path.parent if self.path else None

    def feeds(self, inputs: Sequence[Data]) -> dict[str, Any]:
        """The inputs by name, as ONNX runtimes take them: a map is a dict."""
        from harness.formats.onnx.graphs import runtime_inputs
        from harness.formats.onnx.values import to_feed

        pairs = zip(runtime_inputs(self.proto.graph), inputs, strict=True)
        return {declared.name: to_feed(value, declared) for declared, value in pairs}

    def whole(self) -> onnx.ModelProto:
        """A copy of the proto with its external data loaded."""
        import onnx

        from harness.formats.onnx.graphs import copied

        proto = copied(self.proto)
        if self.folder:
            onnx.load_external_data_for_model(proto, str(self.folder))
        return proto

    def write(self, folder: Path) -> Path:
        """Writes `model.onnx` in `folder`, with any external data beside it, and gives its path."""
        from harness.formats.onnx.folders import write_case_folder

        return write_case_folder(folder, self.proto, base_dir=self.folder) / "model.onnx"

    def reason_in(self, line: str) -> str:
        """A line of a runtime's message, less this model's names and sizes. Op types stay."""
        from harness.formats.onnx.graphs import all_nodes

        nodes = list(all_nodes(self.proto))
        ops = {node.op_type for node in nodes}
        # A name of letters alone, such as `input`, may be a word of the message.
        names = {n for node in nodes for n in (node.name, *node.input, *node.output) if not n.isalpha()} - ops
        line = re.sub(
            r"[\w./-]*\w", lambda word: "_" if word[0] in names and not word[0].isdigit() else word[0], line
        )
        line = re.sub(r"""(['"])(\w+)\1""", lambda quoted: quoted[2] if quoted[2] in ops else quoted[0], line)
        return generalise(line, keep_quoted=False)

    def lower(self, profile: Any) -> Any:
        from harness.lowering import Refusal, Unsupported, lower_onnx

        for shapes in self.input_shapes or [None]:
            lowered = lower_onnx(self.proto, base_dir=self.folder, profile=profile, input_shapes=shapes)
            if lowered.specialised and not self.may_specialise:
                name = self.proto.graph.name
                raise Unsupported([Refusal("graph", name, lowered.specialised, needs_shapes=True)])
            if lowered.serves_any_shapes:
                break
        return lowered

    def op_support(self) -> Sequence[Any]:
        from harness.lowering import onnx_op_support

        return onnx_op_support(self.proto)

    def forms(self) -> tuple[list[str], int]:
        from harness.lowering import Profile
        from harness.lowering.forms import forms_of

        return forms_of(self.lower(Profile()))

    def facets(self) -> dict[str, list[str]]:
        from harness.formats.onnx.facets import tried

        return tried(self.proto)

    def expecting(self, shapes: Sequence[Shapes]) -> OnnxModel:
        return replace(self, input_shapes=tuple(dict.fromkeys(shapes)))

    def specialised(self, shapes: Shapes) -> OnnxModel:
        return replace(self, input_shapes=(shapes,), may_specialise=True)

    def widened(self) -> WideFunction:
        from harness.formats.onnx.wide import WideModel

        return WideModel(self)

    def remarks_on(self, outputs: Sequence[Data]) -> list[str]:
        from harness.formats.onnx.references import stale_shapes

        return stale_shapes(self.proto, outputs)

    def specimen(self, inputs: Sequence[Data], expected: Sequence[Data] | None) -> Specimen:
        from harness.formats.onnx.cutting.specimen import onnx_specimen

        return onnx_specimen(self, inputs, expected)

    def save(self, folder: Path, data_sets: Sequence[DataSet]) -> None:
        from harness.formats.onnx.folders import write_case_folder

        if self.torch_onnx:
            write_atomically(folder / "model.mlir", self.torch_onnx)
        else:
            write_case_folder(folder, self.proto, data_sets, base_dir=self.folder)
