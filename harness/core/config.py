"""A config: a backend with its settings, under a name."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.core.backend import Backend
from harness.core.errors import UsageError
from harness.core.toolchain import OWN_COMPILER
from harness.core.user_rules import load_rules


@dataclass(frozen=True)
class CaseLists:
    """What a config file of iree-test-suites says of cases, by their `Case.listed_as`."""

    skipped: Container[str] = frozenset()
    not_run: Container[str] = frozenset()
    failing_to_compile: Container[str] = frozenset()
    failing_to_run: Container[str] = frozenset()


@dataclass(frozen=True)
class Config:
    name: str
    kind: str  # the backend's name as a plug-in
    backend: Backend = field(hash=False)
    description: str = ""
    rules: tuple[str, ...] = ()
    ancestors: tuple[str, ...] = ()  # the configs that it extends, nearest first
    lists: CaseLists = field(default=CaseLists(), hash=False, repr=False)

    def with_rules(self, rules: Iterable[str]) -> Config:
        return replace(self, rules=tuple(dict.fromkeys((*self.rules, *rules))))

    def describe(self) -> dict[str, str]:
        return self.backend.describe(self.kind)

    def versions(self) -> dict[str, str]:
        """What it adds to the table of the installed packages' versions."""
        version = self.backend.compiler_version()
        return {OWN_COMPILER + self.name: version} if version else {}

    def missing(self) -> str:
        """Why this config cannot be used here, or nothing."""
        return self.backend.missing()

    def load_rules(self) -> None:
        """Imports the rule files. Every backend needs them, as they also define a program's custom ops."""
        for spec in self.rules:
            load_rules(spec)

    def start(self, log: Path | None = None) -> Backend:
        """A copy of the backend that is ready to compile in this process."""
        self.load_rules()
        backend = copy.copy(self.backend)
        backend.start(log)
        return backend


def check_name(name: str, where: object) -> None:
    if not name[:1].isalnum() or not all(letter.isalnum() or letter in "-_.+" for letter in name):
        raise UsageError(f"{where}: a name becomes a file name, so use letters, digits, '-', '_' and '.'")
