"""Handles for ONNX cases in files, folders and memory."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.case import Case, DataSet, MlirModel, OnnxModel, Subject
from harness.core.errors import SkipCase
from harness.core.options import CaseOptions

IREE_FLAGS_FILE = "run_module_io_flags.txt"


@dataclass(frozen=True, kw_only=True)
class OnnxCase(Case):
    """Subclasses read what is stored. Inputs, variants, references and property checks are added here."""

    options: CaseOptions = field(default_factory=CaseOptions)

    @abstractmethod
    def read(self) -> Subject:
        """The model, with whatever data sets and tolerance are stored with it."""

    @property
    def origin(self) -> str:
        """What messages call this case."""
        return self.id

    def imports(self) -> Sequence[str]:
        return ("harness.formats.onnx.subject",)

    def has_variant(self, variant: str) -> bool:
        return True  # not known without reading the model, so `load` skips where it does not apply

    def load(self) -> Subject:
        stored = self.read()
        if isinstance(stored.model, MlirModel):
            if self.variant:
                raise SkipCase("MLIR with no ONNX graph behind it has no variants")
            return stored
        from harness.formats.onnx.subject import complete

        return complete(stored, self.options, self.variant, self.tolerance, self.origin)


@dataclass(frozen=True, kw_only=True)
class InMemoryOnnxCase(OnnxCase):
    """A serialised model. With no data sets, inputs are generated."""

    model: bytes
    data_sets: Sequence[DataSet] = ()
    path: Path | None = None  # a file beside which the model's external data lies

    def read(self) -> Subject:
        from harness.formats.onnx.reading import parse_model

        return Subject(OnnxModel(parse_model(self.model, self.id, self.path), self.path), self.data_sets)


@dataclass(frozen=True, kw_only=True)
class _PathCase(OnnxCase):
    path: Path

    @property
    def origin(self) -> str:
        return str(self.path)


class OnnxFileCase(_PathCase):
    def read(self) -> Subject:
        from harness.formats.onnx.reading import read_model

        return Subject(OnnxModel(read_model(self.path), self.path), ())


class OnnxFolderCase(_PathCase):
    def read(self) -> Subject:
        from harness.formats.onnx.folders import read_case_folder

        return read_case_folder(self.path)


class MlirFileCase(_PathCase):
    def read(self) -> Subject:
        from harness.formats.mlir.torch_onnx import read_mlir

        return Subject(read_mlir(self.path), ())


class IreeFolderCase(_PathCase):
    """A case folder of iree-test-suites' `onnx_ops`."""

    def read(self) -> Subject:
        from harness.formats.mlir.iree_folders import read_iree_folder

        return read_iree_folder(self.path)
