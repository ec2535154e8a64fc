"""What `harness bisect` asks of a backend: its settings one by one, its releases, and its passes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.core.backend import Backend


@dataclass(frozen=True)
class PassFound:
    name: str
    file: str  # the IR just before it, in the output folder
    command: str  # runs that one pass on that file
    shows: bool  # whether that command was seen to fail


class Bisector(ABC):
    """What a backend offers to `harness bisect`. A change is a text, such as a flag, that users see."""

    @abstractmethod
    def changes_to(self, other: Backend) -> list[str]:
        """What turns this backend into `other`, which is of the same kind."""

    @abstractmethod
    def changed(self, other: Backend, changes: Sequence[str]) -> Backend:
        """This backend with some of those changes, or of those from `opened`."""

    def opened(self, other: Backend, change: str) -> list[list[str]]:
        """Lists of smaller changes that this one may stand for, the finest first."""
        return []

    def releases(self, first: str, last: str) -> list[str]:
        """The published releases from one to the other, both included. Empty if it has none."""
        return []

    def at_release(self, release: str) -> Backend:
        """Installs the release if need be. Raises UsageError if it cannot."""
        raise NotImplementedError

    def failing_pass(self, artifacts: Path, folder: Path, timeout: float) -> PassFound | None:
        """Finds the pass behind the compile error or crash that left `artifacts`. Writes in `folder`."""
        return None

    def finishers(self) -> dict[str, Backend]:
        """By name, other backends that may be trusted to finish a compile that this one has begun."""
        return {}

    def phases(self, finisher: Backend) -> list[str]:
        """In order, the phases after which `finisher` can take over."""
        return []

    def handing_over(self, phase: str, finisher: Backend, *, tracing: bool = False) -> Backend:
        """A backend that compiles up to `phase` as this one does, and from there as `finisher` does.

        With `tracing`, it also compiles all the way as this one, and runs both. Where their kernels give
        different values, it fails with the first such kernel as its `node`.
        """
        raise NotImplementedError

    def phase_with_kernels(self) -> str:
        """The first phase after which the kernels are fixed, so that two ways on from it can be compared."""
        return ""
