"""The source seam: what a `[[source]]` table of a suite file turns into cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from harness.core.case import Case
from harness.core.options import CaseOptions
from harness.core.schema import check_keys, validate

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """One `[[source]]` table of a suite file."""

    suite: str
    folder: Path  # the suite's, to which paths in the table are relative
    table: dict[str, Any]  # without `kind`
    options: CaseOptions

    @property
    def where(self) -> str:
        return f"{self.folder / 'suite.toml'}, [[source]]"

    def keys(self, shape: type[T]) -> T:
        """The table as the dataclass `shape`. A wrong key or value raises an error that names the file."""
        check_keys(self.table, ("kind", *getattr(shape, "__dataclass_fields__", ())), self.where)
        return validate(self.table, shape, self.where)

    def no_keys(self) -> None:
        check_keys(self.table, ("kind",), self.where)


class SourceKind(Protocol):
    """Register such a function under the entry point group `harness.sources`. Its name is the `kind`."""

    def __call__(self, source: Source) -> Sequence[Case]:
        """The cases, with ids that start with `source.suite` and a slash."""
