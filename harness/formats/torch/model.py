"""A PyTorch program, and what the engine and triage can do with one."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.core.case import Data, DataSet, Model, Subject

if TYPE_CHECKING:
    import torch

    from harness.core.rounding import WideFunction
    from harness.core.specimen import Specimen
    from harness.formats.torch.eager import Eager


@dataclass(frozen=True)
class TorchModel(Model):
    """Inputs are the flattened tensor arguments; outputs, the flattened results and then what is mutated."""

    format = "torch"
    expansion = "decomposition"

    program: torch.export.ExportedProgram
    path: Path | None = None  # the archive that it was loaded from
    eager: Eager | None = None  # the callable that it was exported from, for a route that traces it again

    def converted(self, format: str, subject: Subject) -> Model | None:
        if format != "onnx":
            return None
        from harness.formats.torch.onnx_route import through_onnx

        return through_onnx(subject).model

    def lower(self, profile: Any) -> Any:
        from harness.lowering import lower_torch

        return lower_torch(self.program, profile=profile)

    def op_support(self) -> Sequence[Any]:
        from harness.lowering import torch_op_support

        return torch_op_support(self.program)

    def widened(self) -> WideFunction:
        return self._wide

    @cached_property
    def _wide(self) -> WideFunction:
        """Made once for all data sets, as it traces the program again."""
        from harness.formats.torch.wide import WideProgram

        return WideProgram(self.program)

    def forms(self) -> tuple[list[str], int]:
        from harness.lowering import Profile
        from harness.lowering.forms import forms_of

        return forms_of(self.lower(Profile()))

    def facets(self) -> dict[str, list[str]]:
        from harness.formats.torch.facets import tried

        return tried(self.program)

    def specimen(self, inputs: Sequence[Data], expected: Sequence[Data] | None) -> Specimen:
        from harness.formats.torch.cutting.specimen import torch_specimen

        return torch_specimen(self.program, inputs)

    def save(self, folder: Path, data_sets: Sequence[DataSet]) -> None:
        if self.path is not None:
            folder.mkdir(exist_ok=True)
            shutil.copy(self.path, folder)
