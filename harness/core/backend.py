"""The backend seam: something that compiles a model and runs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from harness.core.bisection import Bisector
from harness.core.case import Case, Data, DataSet, Model
from harness.core.failure import Failure
from harness.core.schema import Table, checked_values, validate

if TYPE_CHECKING:
    import numpy as np

Function: TypeAlias = Callable[[Sequence[Data]], Sequence[Data]]  # a model's inputs to its outputs


@dataclass(frozen=True)
class Binary:
    """A compiled module in a file, which the engine can cache."""

    path: Path
    entry: str
    shared: bool = False  # compiled in one module with other cases


class BatchFailure(Exception):
    def __init__(self, suspects: Sequence[int] = (), *, early: bool = False) -> None:
        super().__init__()
        self.suspects = suspects  # positions in the batch that the diagnostics point to
        self.early = early  # so early in the compile that another try costs little


@dataclass(frozen=True)
class Repro:
    """What a bug report shows of a failure, so that it can be had without the harness."""

    commands: str = ""  # to be given in the report's folder
    commands_to_paste: str = ""  # the same, with small data inline
    file: str = ""  # the compiler's input, in that folder
    listing: str = ""  # the text of that file
    elided: bool = False  # the listing lacks large constants, so it is only for reading
    attachments: tuple[str, ...] = ()  # the other files that `commands_to_paste` read


@dataclass(frozen=True)
class Check:
    """One output, with the tolerance that it is held to."""

    expected: np.ndarray
    rtol: float
    atol: float
    actual: np.ndarray | None = None  # None: it has not been run yet
    wrong: bool = False


@dataclass
class Backend(ABC):
    """Register a subclass under the entry point group `harness.backends`. Only `compile` is required.

    Make it a dataclass, and its fields are the keys of its `[configs.NAME]` tables. One that needs no key is
    also a config, under its own name. The class is imported in every command, so import heavy packages in
    the methods. Those from `start` on run in a worker process, and whatever they raise ends only that case.
    """

    takes: ClassVar[tuple[str, ...]] = ("onnx",)  # formats; another model is converted, or else skipped
    requires: ClassVar[Mapping[str, str]] = {}  # modules, each with the command that installs it
    can_batch = False

    # In the controlling process.

    @classmethod
    def from_table(cls, table: Table, base: Self | None, folder: Path, where: str) -> Self:
        """Makes the backend from its keys in a config file.

        `base` is the backend of the config that the table extends, and `folder` holds the config file.
        """
        return replace(base, **checked_values(table, cls, where)) if base else validate(table, cls, where)

    def missing(self) -> str:
        """Why it cannot be used on this machine, or nothing."""
        absent = (module for module in self.requires if find_spec(module.partition(".")[0]) is None)
        return next((f"{module} is not installed: run {self.requires[module]}" for module in absent), "")

    def details(self) -> dict[str, str]:
        """What `harness configs NAME` shows."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.init}
        return {
            k: " ".join(map(str, v)) if isinstance(v, list | tuple) else str(v) for k, v in values.items()
        }

    def describe(self, kind: str) -> dict[str, str]:
        """Its "frontend" and its "target". Two configs share one exactly when these texts are equal.

        They are the same for a backend that has no such halves. `kind` is its name as a plug-in.
        """
        return dict.fromkeys(("frontend", "target"), " ".join([kind, *self.details().values()]))

    def family(self) -> str:
        """The compiler that it is built on. Agreement between two configs of one family proves nothing."""
        return type(self).__name__

    def runs_on(self) -> str:
        """The `Reference.engine` that it uses itself, if any. Such a reference is not asked."""
        return ""

    def imports(self) -> Sequence[str]:
        """Slow modules that it will need. They are imported once, before workers are forked."""
        return ()

    def programs(self) -> Sequence[Path]:
        """The programs of this machine that it runs. A change in one starts a resumed run over."""
        return ()

    def rule_files(self) -> Sequence[Path]:
        """Source files that name the ops that they import. After an edit, those ops' cases start first."""
        return ()

    def build(self) -> str:
        """A text that changes when its compiler is rebuilt. A change starts a resumed run over, too."""
        return ""

    def why_not_cached(self) -> str:
        """Why a rebuild of its compiler could pass unseen, or nothing. The run then says so."""
        return ""

    def compiler_version(self) -> str:
        """The version of its compiler, if that is not an installed package."""
        return ""

    def cannot_run(self) -> str:
        """Why compiled code cannot run here, or nothing. Cases then end as `compiled`."""
        return ""

    def bisector(self) -> Bisector | None:
        """What `harness bisect` needs to search its flags, releases and passes."""
        return None

    # In a worker, stage by stage.

    def start(self, log: Path | None) -> None:
        """Called once. `log` is the file behind a worker's standard error. An error stops the whole run."""
        return None

    def import_model(self, model: Model, folder: Path) -> Any:
        """Stage `import`: whatever `compile` takes. `folder` is this case's own, and temporary."""
        return model

    @abstractmethod
    def compile(self, imported: Any, folder: Path) -> Any:
        """Stage `compile`: a function from a list of inputs to a list of outputs, or what `load` takes."""

    def load(self, compiled: Any, imported: Any) -> Function:
        """Stage `run`: turns what `compile` gave into a function from inputs to outputs."""
        return compiled

    def measure(self, compiled: Any) -> tuple[int | None, int | None]:
        """The compiled module's size in bytes, and its number of kernels, where they are known."""
        return None, None

    # What a failure leaves behind.

    def write_artifacts(
        self, imported: Any, folder: Path, inputs: Sequence[Data] | None, expected: Sequence[Data] | None
    ) -> list[list[str]]:
        """Writes files in `folder`, and gives the stock commands for them. Called for each data set.

        With `inputs`, the commands must also run the model. If there are no such commands, it gives none.
        """
        if isinstance(imported, Model):
            imported.save(folder, [] if inputs is None else [DataSet(inputs, expected)])
        return []

    def compiling_commands(self, imported: Any, folder: Path) -> list[list[str]]:
        """Commands that only compile those files, for a model that stock tools cannot run."""
        return []

    def checking_commands(
        self, imported: Any, folder: Path, inputs: Sequence[Data], checks: Sequence[Check]
    ) -> list[list[str]]:
        """Commands that also compare, and fail if a check is `wrong`. With none, `harness run` stands in."""
        return []

    def dump_ir(self, folder: Path) -> None:
        """Adds the IR after each pass to the artifacts in `folder`."""
        return None

    def write_repro(self, artifacts: Path, commands: str, folder: Path) -> Repro:
        """Copies artifacts to the folder of a bug report. `commands` name them as if run in `artifacts`."""
        import shutil

        shutil.copytree(artifacts, folder / "repro", dirs_exist_ok=True)
        commands = commands and f"cd repro &&\n{commands}"
        return Repro(commands, commands)

    def case_in(self, artifacts: Path, commands: str) -> Case | None:
        """The compiler's own input among these artifacts, as a case that triage can reduce further."""
        return None

    # The cache and batches, for a compiler that turns one file into a Binary.

    def source_of(self, imported: Any) -> Path | None:
        """The file that `compile` reads."""
        return None

    def identity(self) -> str:
        """Everything but that file that decides what `compile` gives. Empty: nothing is cached."""
        return ""

    def failure_from(self, diagnostics: str) -> Failure:
        """The failure for the `Failure.diagnostics` that the cache has kept."""
        raise NotImplementedError

    def compile_batch(self, modules: Sequence[Any], folder: Path) -> list[Binary]:
        """Compiles several cases as one module, if `can_batch`. Raises BatchFailure."""
        raise NotImplementedError
