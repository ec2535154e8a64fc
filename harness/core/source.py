"""The kinds of source and file that give cases. Each is imported only when it is used."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.options import CaseOptions

# A `[[source]]` kind to a function `(source: Source) -> list[Case]`, whose ids start with "<suite>/".
SOURCES = {
    "files": "harness.cases.paths:files_source",
    "models": "harness.cases.models.handles:manifest_source",
    "onnx-node": "harness.cases.onnx.package:node_source",
    "onnx-package": "harness.cases.onnx.package:package_source",
    "torch-database": "harness.cases.torch.listing:database_source",
}

# A file suffix to a callable `(*, id: str, path: Path, options: CaseOptions) -> Case`. It reads nothing yet.
# For a file that holds several cases it gives a list, with ids under `id`.
FILE_KINDS = {
    ".onnx": "harness.formats.onnx.handles:OnnxFileCase",
    ".mlir": "harness.formats.onnx.handles:MlirFileCase",
    **dict.fromkeys((".pt2", ".pt", ".ts", ".torchscript"), "harness.formats.torch.handles:archive_case"),
    **dict.fromkeys((".tar.gz", ".tgz"), "harness.cases.models.handles:archive_case"),
    ".py": "harness.cases.torch.listing:definition_cases",
}


@dataclass(frozen=True)
class Source:
    """One `[[source]]` table of a suite file."""

    suite: str
    folder: Path  # the suite's, to which paths in the table are relative
    table: dict[str, Any]  # without `kind`; the source checks the keys
    options: CaseOptions

    @property
    def where(self) -> str:
        return f"{self.folder / 'suite.toml'}, [[source]]"


def resolve(spec: str) -> Any:
    module, _, name = spec.partition(":")
    return getattr(importlib.import_module(module), name)
