"""The MLIR format: which files and folders it takes, and the handles of their cases."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.case import Case, DataSet, Model, Subject
from harness.core.errors import SkipCase, UsageError
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.formats.mlir.model import MlirModel
from harness.formats.onnx.handles import OnnxPathCase

IREE_FLAGS_FILE = "run_module_io_flags.txt"
TORCH_OPS_FILE = "run_module_io.json"
MODEL_FILES = ("model.mlir", "model.mlirbc")
ARCHIVE_SUFFIXES = (".irpa", ".safetensors")
_OUTPUTS = re.compile(r"(?i)(?:output|expected|golden).*\.(?:npy|npz|bin)")


class MlirFormat(Format):
    suffixes = (".mlir", ".mlirbc")

    def takes_folder(self, names: Collection[str]) -> bool:
        if IREE_FLAGS_FILE in names or TORCH_OPS_FILE in names:
            return True
        # Arrays beside a module may be meant for `--input`, so it takes outputs or the usual name.
        modules = [name for name in names if name.endswith((*self.suffixes, ".onnx", ".onnxtxt", ".pt2"))]
        if len(modules) != 1 or not modules[0].endswith(self.suffixes):
            return False
        return bool(self.stored_outputs(list(names))) or (
            modules[0] in MODEL_FILES and "input_0.npy" in names
        )

    def stored_outputs(self, names: Sequence[str]) -> Sequence[str]:
        return [name for name in names if _OUTPUTS.fullmatch(name)]

    def cases(self, path: Path, id: str, options: CaseOptions) -> list[Case]:
        return [MlirCase(id=id, path=path, options=options)]

    def companions(self, path: Path) -> list[Path]:
        return [file for file in map(path.with_suffix, ARCHIVE_SUFFIXES) if file.is_file()]


class MlirCase(OnnxPathCase):
    """A file or a case folder. Torch-onnx MLIR becomes an ONNX case."""

    def imports(self) -> Sequence[str]:
        return (*super().imports(), "harness.formats.mlir.subject")

    def listed_as(self) -> str:
        in_torch_ops = (self.path / TORCH_OPS_FILE).is_file()
        return "/".join(self.path.parts[-2:]) if in_torch_ops else super().listed_as()

    def read(self) -> Subject:
        from harness.formats.mlir.subject import read_stored

        return read_stored(self.path, self.options)

    def read_model(self) -> Model:
        model = super().read_model()
        if isinstance(model, MlirModel):
            raise UsageError(f"{self.path} is MLIR already, and not in the torch-onnx form")
        return model

    def load(self) -> Subject:
        from harness.formats.mlir.subject import complete

        stored = self.read()
        if not isinstance(stored.model, MlirModel):
            return self.completed(stored)
        if self.variant:
            raise SkipCase("MLIR with no ONNX graph behind it has no variants")
        return complete(stored, self.options, self.origin)


@dataclass(frozen=True, kw_only=True)
class InMemoryMlirCase(Case):
    """A module that is never read as an ONNX graph. With no data sets it is only compiled."""

    model: MlirModel
    data_sets: Sequence[DataSet] = ()

    def imports(self) -> Sequence[str]:
        return ("harness.formats.mlir.subject",)

    def load(self) -> Subject:
        from harness.formats.mlir.subject import complete

        problem = "" if self.data_sets else "there are no inputs to run it on"
        return complete(
            Subject(self.model, self.data_sets, nothing_to_compare=problem), CaseOptions(), self.id
        )
