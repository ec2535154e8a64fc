"""What passes between a frontend and a target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from harness.core.backend import Binary, Check

if TYPE_CHECKING:
    import numpy as np

    from harness.core.case import Data

FlatFunction: TypeAlias = "Callable[[Sequence[np.ndarray]], list[np.ndarray]]"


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
    as_given: bool = False  # a user's own MLIR, which may be in any dialect
    parameters: tuple[tuple[str, Path], ...] = ()  # the archives that it loads, each with its scope


class Target(ABC):
    @abstractmethod
    def compile(self, module: Module, out: Path) -> Binary:
        """Compiles a module to the file `out`. Raises Failure."""

    @abstractmethod
    def load(self, binary: Binary, module: Module) -> FlatFunction: ...

    @abstractmethod
    def dump_ir(self, source: Path, dump: Path) -> None:
        """Compiles `source` only to write the IR after each pass, as far as it gets."""

    def compile_command(self, source: Path) -> list[str]:
        """The stock command that compiles `source` to a file beside it, if there is one."""
        return []

    def run_commands(
        self, folder: Path, module: Module, inputs: Sequence[np.ndarray], checks: Sequence[Check]
    ) -> list[list[str]]:
        """Writes the data to `folder` and gives the stock commands that run and compare, if there are any."""
        return []

    def identity(self) -> str:
        """Everything but the MLIR that decides what a compile gives. Empty: not worth caching."""
        return ""

    def count_kernels(self, binary: Binary) -> int | None:
        return None

    def compile_batch(self, modules: Sequence[Module], out: Path) -> list[Binary]:
        """Compiles several modules as one. Raises BatchFailure."""
        raise NotImplementedError
