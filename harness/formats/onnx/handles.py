"""The ONNX format: which files and folders it takes, and the handles of their cases."""

from __future__ import annotations

import itertools
import os
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.case import Case, DataSet, Model, Subject
from harness.core.facets import Facets, allowed_by
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.formats.onnx.external_files import external_files
from harness.formats.onnx.layout import SUFFIXES, is_data_set, looks_like_outputs, role_of
from harness.formats.onnx.model import OnnxModel

_NO_CASES = (".data", "_data", ".json", ".md", ".txt", ".npy", ".npz")


class OnnxFormat(Format):
    suffixes = SUFFIXES
    main_file = "model.onnx"

    def takes_folder(self, names: Collection[str]) -> bool:
        if any(name.startswith("test_data_set_") for name in names):
            return True
        data = {name for name in names if is_data_set(name) or role_of(name)}
        # One model and its data, with nothing that could be another case.
        rest = [name.lower() for name in names if name not in data and not name.endswith(_NO_CASES)]
        return len(rest) == 1 and rest[0].endswith(self.suffixes) and bool(self.stored_outputs(list(data)))

    def stored_outputs(self, names: Sequence[str]) -> Sequence[str]:
        return [name for name in names if is_data_set(name) or looks_like_outputs(name)]

    def cases(self, path: Path, id: str, options: CaseOptions) -> list[Case]:
        return [(OnnxFolderCase if path.is_dir() else OnnxFileCase)(id=id, path=path, options=options)]

    def companions(self, path: Path) -> list[Path]:
        outputs = (path.with_name(f"{path.stem}_output_{number}.pb") for number in itertools.count())
        return [*itertools.takewhile(os.path.isfile, outputs), *external_files(path)]

    def facets_allowed(self, ops: Collection[str]) -> Facets:
        """The whole standard, so that an op with no case shows too."""
        return allowed_by("harness.formats.onnx.facets", "onnx") if any("." not in op for op in ops) else {}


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

    def read_model(self) -> Model:
        """Without making up inputs, which may be impossible."""
        return (self.load() if self.variant else self.read()).model

    def load(self) -> Subject:
        return self.completed(self.read())

    def completed(self, stored: Subject) -> Subject:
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


class CompileOnlyOnnxCase(InMemoryOnnxCase):
    """For a model that no reference runs, which would otherwise stop before the compiler."""

    def load(self) -> Subject:
        return self.read()


@dataclass(frozen=True, kw_only=True)
class OnnxPathCase(OnnxCase):
    path: Path

    @property
    def origin(self) -> str:
        return str(self.path)


class OnnxFileCase(OnnxPathCase):
    def read(self) -> Subject:
        from harness.formats.onnx.reading import open_model

        return Subject(open_model(self.path), ())


class OnnxFolderCase(OnnxPathCase):
    def read(self) -> Subject:
        from harness.formats.onnx.folders import read_case_folder

        return read_case_folder(self.path)
