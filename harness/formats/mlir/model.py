"""A module of MLIR as a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.case import DataSet, Model
from harness.core.files import write_atomically


@dataclass(frozen=True)
class MlirModel(Model):
    """MLIR with no graph behind it, which goes to the target as it is."""

    format = "mlir"

    text: str

    def save(self, folder: Path, data_sets: Sequence[DataSet]) -> None:
        write_atomically(folder / "model.mlir", self.text)
