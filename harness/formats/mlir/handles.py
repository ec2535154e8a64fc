"""The MLIR format: which files and folders it takes, and the handles of their cases."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from harness.core.case import Case, Model, Subject
from harness.core.errors import SkipCase, UsageError
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.formats.mlir.model import MlirModel
from harness.formats.onnx.handles import OnnxPathCase

IREE_FLAGS_FILE = "run_module_io_flags.txt"


class MlirFormat(Format):
    suffixes = (".mlir",)

    def takes_folder(self, names: Collection[str]) -> bool:
        return IREE_FLAGS_FILE in names

    def cases(self, path: Path, id: str, options: CaseOptions) -> list[Case]:
        return [MlirCase(id=id, path=path, options=options)]


class MlirCase(OnnxPathCase):
    """A file, or a case folder of iree-test-suites. Torch-onnx MLIR becomes an ONNX case."""

    def read(self) -> Subject:
        from harness.formats.mlir.iree_folders import read_iree_folder
        from harness.formats.mlir.torch_onnx import read_mlir

        return read_iree_folder(self.path) if self.path.is_dir() else Subject(read_mlir(self.path), ())

    def read_model(self) -> Model:
        model = super().read_model()
        if isinstance(model, MlirModel):
            raise UsageError(f"{self.path} is MLIR already, and not in the torch-onnx form")
        return model

    def load(self) -> Subject:
        stored = self.read()
        if not isinstance(stored.model, MlirModel):
            return self.completed(stored)
        if self.variant:
            raise SkipCase("MLIR with no ONNX graph behind it has no variants")
        return stored
