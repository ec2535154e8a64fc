"""What the pipeline needs from a test case, whatever its source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    import onnx
    import torch

# A tensor, a sequence of tensors, or an empty optional. Narrow types are ml_dtypes arrays, a value an item.
Data: TypeAlias = "np.ndarray | list[np.ndarray] | None"


@dataclass(frozen=True)
class OnnxModel:
    """Inputs are the graph's inputs that have no initializer, in order."""

    proto: onnx.ModelProto  # external data stays on disk
    path: Path | None = None  # its file, beside which the external data lies
    torch_onnx: str | None = None  # the MLIR text it was read from, which upstream compiles as it is


@dataclass(frozen=True)
class TorchModel:
    """Inputs are the flattened tensor arguments; outputs, the flattened results and then what is mutated."""

    program: torch.export.ExportedProgram


@dataclass(frozen=True)
class MlirModel:
    """MLIR with no graph behind it, which goes to the target as it is."""

    text: str


Model: TypeAlias = OnnxModel | TorchModel | MlirModel


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None  # None: the default for each output's dtype
    atol: float | None
    reason: str = ""  # given for an override, which the report then shows
    least_atol: float = 0.0  # a test set's own atol, for outputs on which the default one is smaller

    def __str__(self) -> str:
        bounds = {"rtol": self.rtol, "atol": self.atol}
        text = ", ".join(f"{name} {value:g}" for name, value in bounds.items() if value is not None)
        return f"{text}: {self.reason}" if self.reason else text


@dataclass(frozen=True)
class DataSet:
    inputs: Sequence[Data]
    expected: Sequence[Data] | None = None  # None: ask the references


@dataclass(frozen=True)
class Reference:
    name: str
    run: Callable[[Sequence[Data]], Sequence[Data]]


@dataclass(frozen=True)
class PropertyCheck:
    """Replaces comparing values where they are random or not unique. Count, shape and dtype still count."""

    name: str
    # (inputs, actual outputs, reference outputs) to what is wrong, or None
    check: Callable[[Sequence[Data], Sequence[Data], Sequence[Data]], str | None]


@dataclass(frozen=True)
class Subject:
    """A loaded case. With no data sets it is only compiled."""

    model: Model
    data_sets: Sequence[DataSet]
    ops: Sequence[str] = ()
    opsets: dict[str, int] = field(default_factory=dict)
    references: Sequence[Reference] = ()  # tried in order, for data sets with no stored outputs
    tolerance: Tolerance | None = None  # None: the default for each output's dtype
    property_check: PropertyCheck | None = None


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    """A small picklable handle. Nothing heavy happens before `load`, which runs in an isolated worker."""

    id: str  # "<suite>/.../<name>"; the last part is the test's, folder's or file's name without suffix
    suite: str = ""
    variant: str = ""
    tolerance: Tolerance | None = None  # from the suite file or the command line; wins over the subject's
    target: str = ""  # the command-line argument that selects this case again; set by discovery

    @abstractmethod
    def load(self) -> Subject:
        """Raises LoadError or SkipCase."""

    def imports(self) -> Sequence[str]:
        """Slow modules that `load` will need. They are imported once, and not in every worker."""
        return ()

    def has_variant(self, variant: str) -> bool:
        """Whether `load` knows what to do when `self.variant` is this."""
        return False
