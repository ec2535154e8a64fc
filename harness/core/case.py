"""A test case, its model and its data, whatever their format and source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from harness.core.errors import LoadError

if TYPE_CHECKING:
    import numpy as np

    from harness.core.rounding import WideFunction
    from harness.core.specimen import Specimen

# A tensor, a sequence of tensors, or an empty optional. Narrow types are ml_dtypes arrays, a value an item.
Data: TypeAlias = "np.ndarray | list[np.ndarray] | None"
Shapes: TypeAlias = tuple[Any, ...]  # for each input its shape, those of its items, or None


def shapes_of(inputs: Sequence[Data]) -> Shapes:
    """All that an importer may know of these inputs."""
    return tuple(shapes_of(x) if isinstance(x, list) else getattr(x, "shape", None) for x in inputs)


class Model(ABC):
    """A program in one format. Whatever depends on the format is a method here, and each is optional."""

    format: ClassVar[str]  # the name by which backends ask for it
    expansion: ClassVar[str] = "expansion"  # what the format calls the definition of an op by other ops

    def converted(self, format: str, subject: Subject) -> Model | None:
        """The same program in another format, with the same inputs and outputs. None if there is no way."""
        return None

    def lower(self, profile: Any) -> Any:
        """Our own lowering of it, a `harness.lowering.Lowered`."""
        raise LoadError(f"a model in the format '{self.format}' has no lowering")

    def op_support(self) -> Sequence[Any]:
        """A `harness.lowering.OpUse` for each op type."""
        raise LoadError(f"a model in the format '{self.format}' has no lowering")

    def facets(self) -> dict[str, list[str]]:
        """For each op, the ways in which the model tries it. See `harness.core.facets`."""
        return {}

    def forms(self) -> tuple[list[str], int]:
        """The forms of IR that our lowering makes of it, and the number of kernels."""
        return [], 0

    def expecting(self, shapes: Sequence[Shapes]) -> Model:
        """The model, told each data set's shapes: its import asks to be specialised if they need that."""
        return self

    def specialised(self, shapes: Shapes) -> Model | None:
        """The model for inputs of exactly these shapes."""
        return None

    def widened(self) -> WideFunction | None:
        """A way to run it in float64, by which rounding is told from faults."""
        return None

    def remarks_on(self, outputs: Sequence[Data]) -> list[str]:
        """Warnings about what the model declares, given a reference's outputs."""
        return []

    def specimen(self, inputs: Sequence[Data], expected: Sequence[Data] | None) -> Specimen | None:
        """The model with one data set, in the form that triage cuts down."""
        return None

    @abstractmethod
    def save(self, folder: Path, data_sets: Sequence[DataSet]) -> None:
        """Writes it in `folder`, in a form that `harness run` takes, if it has one."""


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
    engine: str = ""  # what runs it, where a config may run on the same: see `Backend.runs_on`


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
    remarks: Sequence[str] = ()  # what its results should say of how it was run, such as made-up weights
    nothing_to_compare: str = ""  # why it is only compiled
    # The model is the compiler's own input, and its references are no authority on it. So it is compiled
    # even if they fail, their NaNs alone make no pass, and stored outputs come before `--reference`.
    is_ir: bool = False
    # Inputs that take an output of the call before, as a key-value cache does; both by position. The data
    # sets hold the reference's values there, and a run puts the compiled model's own in their place.
    feedback: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Exercise:
    """What a case asks of an importer and a compiler, found without compiling it."""

    ops: list[str] = field(default_factory=list)
    facets: dict[str, list[str]] = field(default_factory=dict)
    forms: list[str] = field(default_factory=list)  # of its IR
    kernels: int = 0  # a measure of what it costs to compile
    weak: bool = False  # its stored outputs say little, being empty or all alike


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    """A small picklable handle. Nothing heavy happens before `load`, which runs in an isolated worker."""

    # It was drawn at random. If it cannot be loaded or has no sure reference, it is dropped, and no failure.
    drawn: ClassVar[bool] = False

    id: str  # "<suite>/.../<name>"; the last part is the test's, folder's or file's name without suffix
    suite: str = ""
    variant: str = ""
    tolerance: Tolerance | None = None  # from the suite file or the command line; wins over the subject's
    target: str = ""  # the command-line argument that selects this case again; set by discovery
    standalone: str = ""  # an absolute path that selects it from any folder; empty in a built-in suite
    outputs_computed: bool = False  # those stored with it came from a reference, and are no author's word

    @abstractmethod
    def load(self) -> Subject:
        """Raises LoadError or SkipCase."""

    def read_model(self) -> Model:
        """The model alone, for commands that run nothing."""
        return self.load().model

    def listed_as(self) -> str:
        """Its name in the lists of a config file of iree-test-suites."""
        return self.id.rpartition("/")[2]

    def memory_needed(self) -> float | None:
        """Bytes to set aside for it beyond a worker's own. None: judge by the size of its files."""
        return None

    def imports(self) -> Sequence[str]:
        """Slow modules that `load` will need. They are imported once, and not in every worker."""
        return ()

    def has_variant(self, variant: str) -> bool:
        """Whether `load` knows what to do when `self.variant` is this."""
        return False
