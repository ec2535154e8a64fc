"""Suite files, and where suites and their XFAIL lists are found."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from harness.core.case import Case, Tolerance
from harness.core.errors import UsageError
from harness.core.options import VARIANTS, CaseOptions
from harness.core.plugins import SOURCES, load_plugin, plugin_names
from harness.core.schema import (
    Amount,
    Strings,
    Table,
    choose,
    listed,
    read_toml,
    validate,
    versioned,
)
from harness.core.source import Source, SourceKind

SUITE_FILE = "suite.toml"
FORMAT_VERSION = 1
PATH_CONFIGS = ("native-cpu", "upstream-cpu")
_MISSPELT = re.compile(r"suites?\.to?ml(\.txt|\.toml)?", re.IGNORECASE)
_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Override:
    patterns: list[str]
    tolerance: Tolerance

    def matches(self, case_id: str) -> bool:
        return any(_matches(case_id, pattern) for pattern in self.patterns)


def _matches(case_id: str, pattern: str) -> bool:
    names = (case_id, case_id.partition("/")[2], case_id.rpartition("/")[2])
    return any(fnmatchcase(name, pattern) for name in names)


@dataclass(frozen=True)
class Suite:
    name: str
    folder: Path
    default_configs: list[str]
    rules: list[str]
    xfail_dir: Path
    sources: list[dict[str, Any]]
    overrides: list[Override]

    def cases(self, options: CaseOptions) -> list[Case]:
        cases: list[Case] = []
        for table in self.sources:
            rest = {key: value for key, value in table.items() if key != "kind"}
            source_kind: SourceKind = load_plugin(SOURCES, table["kind"])
            cases += source_kind(Source(self.name, self.folder, rest, options))
        for case_id, count in Counter(case.id for case in cases).items():
            if count > 1:
                raise UsageError(f"{self.folder / SUITE_FILE}: {count} cases have the id '{case_id}'")
        return [replace(case, suite=self.name) for case in cases]

    @property
    def built_in(self) -> bool:
        """Whether its name finds it from any folder."""
        return self.folder.parents[1:2] in ((_PACKAGE.parent,), (_PACKAGE / "builtin",)) and (
            self.folder.parent.name == "suites"
        )

    def idle_settings(self, cases: Sequence[Case]) -> list[str]:
        """A remark on each tolerance pattern that matches none of the cases, nor a variant of one."""
        names = [case.id.partition("/")[2] for case in cases]
        return [
            f"{self.folder / SUITE_FILE}: the tolerance pattern '{pattern}' matches no case."
            for override in self.overrides
            for pattern in override.patterns
            if not any(
                _matches(f"{self.name}/{folder}{name}", pattern)
                for folder in ("", *(f"{variant}/" for variant in VARIANTS if variant[:3] in pattern))
                for name in names
            )
        ]

    def tolerance_for(self, case_id: str) -> Tolerance | None:
        return next((o.tolerance for o in self.overrides if o.matches(case_id)), None)


def check_spelling(path: Path) -> None:
    """Refuses a suite file under another name, at or in `path`: its settings would be passed over."""
    folder = path.parent if _MISSPELT.fullmatch(path.name) and os.path.isfile(path) else path
    if os.path.isdir(folder) and not os.path.isfile(folder / SUITE_FILE):
        for file in sorted(folder.glob("[sS]*")):
            if _MISSPELT.fullmatch(file.name):
                raise UsageError(f"{file} would not be read; rename it to {SUITE_FILE}")


def suite_folders() -> dict[str, Path]:
    """Suites that can be named. Those of a checkout come before the copies in the wheel."""
    here = Path.cwd()
    found: dict[str, Path] = {}
    for root in (here, *here.parents, _PACKAGE.parent, _PACKAGE / "builtin"):
        for file in sorted(root.glob(f"suites/*/{SUITE_FILE}")):
            found.setdefault(file.parent.name, file.parent)
    return found


@dataclass(frozen=True)
class _SuiteFile:
    name: str = ""
    description: str = ""
    default_configs: Strings = field(default_factory=list)
    rules: Strings = field(default_factory=list)
    xfail_dir: str = ""
    source: Annotated[Table | list[Table], Meta(description="[[source]] tables")] = field(
        default_factory=list
    )
    tolerance: Annotated[Table | list[Table], Meta(description="[[tolerance]] tables")] = field(
        default_factory=list
    )


@dataclass(frozen=True)
class _ToleranceTable:
    cases: Strings = field(default_factory=list)
    rtol: Amount | None = None
    atol: Amount | None = None
    reason: str = ""


def read_suite(folder: Path) -> Suite:
    folder = folder.resolve()
    file = folder / SUITE_FILE
    written = validate(versioned(read_toml(file), FORMAT_VERSION, file), _SuiteFile, file)
    name, xfail_dir = written.name.strip() or folder.name, written.xfail_dir.strip()
    if "/" in name or "\\" in name or name in (".", ".."):
        raise UsageError(f"{file}: the name '{name}' must be usable as a folder's name")
    beside = folder.parents[1] if folder.parent.name == "suites" else folder
    return Suite(
        name=name,
        folder=folder,
        default_configs=listed(written.default_configs) or list(PATH_CONFIGS),
        rules=[_rule(spec, file) for spec in listed(written.rules)],
        xfail_dir=(folder / xfail_dir).resolve() if xfail_dir else beside / "xfail",
        sources=[_source(table, file) for table in listed(written.source) or [{}]],
        overrides=[_override(table, f"{file}, [[tolerance]]") for table in listed(written.tolerance)],
    )


def _rule(spec: str, file: Path) -> str:
    """Resolves a `rules` entry: a file relative to the suite, or else a module's name."""
    if not spec.endswith(".py"):
        return spec
    if not (file.parent / spec).is_file():
        raise UsageError(f"{file}: the rule file '{spec}' is not in {file.parent}")
    return str(file.parent / spec)


def _source(table: Table, file: Path) -> Table:
    kind = str(table.get("kind", "")).strip() or "files"
    return {**table, "kind": choose(kind, plugin_names(SOURCES), "source kind", file)}


def _override(table: Table, where: str) -> Override:
    written = validate(table, _ToleranceTable, where)
    if not (patterns := listed(written.cases)):
        raise UsageError(f"{where}: 'cases' must list the names or patterns that it applies to")
    if not written.reason.strip():
        raise UsageError(f"{where}: the override for {patterns[0]} needs a 'reason'")
    if written.rtol is None and written.atol is None:
        raise UsageError(f"{where}: the override for {patterns[0]} needs 'rtol', 'atol' or both")
    return Override(patterns, Tolerance(written.rtol, written.atol, written.reason.strip()))
