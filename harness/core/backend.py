"""What passes between a frontend, a target and the pipeline."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from harness.core.results import Outcome, Stage

if TYPE_CHECKING:
    import numpy as np

    from harness.core.case import Data

Function: TypeAlias = "Callable[[Sequence[np.ndarray]], list[np.ndarray]]"


class Failure(Exception):
    """A case's end, already put in words. With no stage, it is the one in progress."""

    diagnostics = ""  # the compiler's, if the same input will always give them; only these are cached

    def __init__(
        self, signature: str, message: str, outcome: Outcome = Outcome.ERROR, stage: Stage | None = None
    ) -> None:
        super().__init__(message)
        self.signature, self.message, self.outcome, self.stage = signature, message, outcome, stage


class Convention(Protocol):
    """How a model's values travel as the flat tensors of its entry function."""

    def pack(self, inputs: Sequence[Data]) -> list[np.ndarray]: ...

    def unpack(self, arrays: Sequence[np.ndarray]) -> list[Data]: ...


@dataclass(frozen=True)
class Module:
    """A frontend's product. It is a file, so that large weights need not stay in memory."""

    path: Path  # bytecode (.mlirbc), or text (.mlir) where the user gave text
    entry: str
    result_types: tuple[str, ...]  # as MLIR prints them
    convention: Convention
    foreign: bool = False  # not of our lowering, so it may need the compiler's input conversion


@dataclass(frozen=True)
class Binary:
    path: Path
    entry: str
    shared: bool = False  # compiled in one module with other cases


class Target(ABC):
    can_batch = False

    @abstractmethod
    def compile(self, module: Module, out: Path) -> Binary:
        """Raises Failure."""

    @abstractmethod
    def load(self, binary: Binary, module: Module) -> Function: ...

    @abstractmethod
    def dump_ir(self, source: Path, dump: Path) -> None:
        """Compiles `source` only to write the IR after each pass, as far as it gets."""

    def compile_command(self, source: Path) -> list[str]:
        """The stock command that compiles `source` to a file beside it, if there is one."""
        return []

    def run_command(
        self, folder: Path, module: Module, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]
    ) -> list[str]:
        """Writes the data to `folder` and gives the stock command that runs on it, if there is one."""
        return []

    def identity(self) -> str:
        """Everything but the MLIR that decides what a compile gives. Empty: not worth caching."""
        return ""

    def absent_device(self) -> str:
        """Why compiled code cannot run here, or nothing."""
        return ""

    def compile_batch(self, modules: Sequence[Module], out: Path) -> list[Binary]:
        """Raises BatchFailure."""
        raise NotImplementedError


class BatchFailure(Exception):
    def __init__(self, suspects: Sequence[int] = (), *, early: bool = False) -> None:
        super().__init__()
        self.suspects = suspects  # positions in the batch that the diagnostics point to
        self.early = early  # in the input conversion, so that another try costs little
