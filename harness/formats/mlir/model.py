"""A module of MLIR as a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core.case import Data, DataSet, Model

if TYPE_CHECKING:
    from harness.core.rounding import WideFunction
    from harness.core.specimen import Specimen


@dataclass(frozen=True)
class MlirModel(Model):
    """MLIR with no graph behind it, which goes to the target as it is."""

    format = "mlir"

    text: str
    entry: str = ""  # empty: `main`, or else the first public function
    parameters: tuple[tuple[str, Path], ...] = ()  # the archives that it loads, each with its scope

    def whole_text(self) -> str:
        """With its parameters as constants."""
        from harness.formats.mlir.weights import with_parameters

        return with_parameters(self.text, self.parameters)

    def widened(self) -> WideFunction:
        from harness.formats.mlir.references import WideLoops

        return WideLoops(self)

    def specimen(self, inputs: Sequence[Data], expected: Sequence[Data] | None) -> Specimen | None:
        from harness.formats.mlir.cutting.specimen import mlir_specimen

        return mlir_specimen(self, inputs, expected)

    def save(self, folder: Path, data_sets: Sequence[DataSet]) -> None:
        from harness.formats.mlir.folders import write_case_folder

        write_case_folder(folder, self, data_sets)
