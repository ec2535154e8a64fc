"""Suite files, and where suites and their XFAIL lists are found."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from harness.core.case import Case, Tolerance
from harness.core.errors import UsageError
from harness.core.options import CaseOptions
from harness.core.schema import check_keys, read_toml, suggest
from harness.core.source import SOURCES, Source, resolve

SUITE_FILE = "suite.toml"
FORMAT_VERSION = 1
PATH_CONFIGS = ("native-cpu", "upstream-cpu")
_KEYS = ("format", "name", "description", "default_configs", "rules", "xfail_dir", "source", "tolerance")
_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Override:
    patterns: list[str]
    tolerance: Tolerance

    def matches(self, case_id: str) -> bool:
        names = (case_id, case_id.partition("/")[2], case_id.rpartition("/")[2])
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.patterns)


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
            cases += resolve(SOURCES[table["kind"]])(Source(self.name, self.folder, rest, options))
        for case_id, count in Counter(case.id for case in cases).items():
            if count > 1:
                raise UsageError(f"{self.folder / SUITE_FILE}: {count} cases have the id '{case_id}'")
        return [replace(case, suite=self.name) for case in cases]

    def tolerance_for(self, case_id: str) -> Tolerance | None:
        return next((o.tolerance for o in self.overrides if o.matches(case_id)), None)


def suite_folders() -> dict[str, Path]:
    """Suites that can be named. Those of a checkout come before the copies in the wheel."""
    here = Path.cwd()
    found: dict[str, Path] = {}
    for root in (here, *here.parents, _PACKAGE.parent, _PACKAGE / "builtin"):
        for file in sorted(root.glob(f"suites/*/{SUITE_FILE}")):
            found.setdefault(file.parent.name, file.parent)
    return found


def read_suite(folder: Path) -> Suite:
    folder = folder.resolve()
    file = folder / SUITE_FILE
    table = read_toml(file)
    version = table.get("format", FORMAT_VERSION)
    if not isinstance(version, int):
        raise UsageError(f"{file}: 'format' must be a number without quotes, not {version!r}")
    if version != FORMAT_VERSION:
        raise UsageError(f"{file}: has format {version!r}, and this harness reads format {FORMAT_VERSION}")
    check_keys(table, _KEYS, file)
    name = _text(table, "name", file) or folder.name
    if "/" in name or "\\" in name or name in (".", ".."):
        raise UsageError(f"{file}: the name '{name}' must be usable as a folder's name")
    beside = folder.parents[1] if folder.parent.name == "suites" else folder
    xfail_dir = _text(table, "xfail_dir", file)
    return Suite(
        name=name,
        folder=folder,
        default_configs=_texts(table, "default_configs", file) or list(PATH_CONFIGS),
        rules=[_rule(spec, file) for spec in _texts(table, "rules", file)],
        xfail_dir=(folder / xfail_dir).resolve() if xfail_dir else beside / "xfail",
        sources=[_source(entry, file) for entry in _tables(table, "source", file)] or [{"kind": "files"}],
        overrides=[_override(entry, file) for entry in _tables(table, "tolerance", file)],
    )


def _text(table: dict[str, Any], key: str, where: Path | str) -> str:
    value = table.get(key, "")
    if not isinstance(value, str):
        raise UsageError(f"{where}: '{key}' must be a string, not {value!r}")
    return value.strip()


def _texts(table: dict[str, Any], key: str, where: Path | str) -> list[str]:
    value = table.get(key, [])
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise UsageError(f"{where}: '{key}' must be a list of strings, not {value!r}")
    return items


def _tables(table: dict[str, Any], key: str, file: Path) -> list[dict[str, Any]]:
    value = table.get(key, [])
    items = [value] if isinstance(value, dict) else value
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise UsageError(f"{file}: write '{key}' as [[{key}]] tables")
    return items


def _rule(spec: str, file: Path) -> str:
    """A rule file is relative to the suite; anything else is a module's name."""
    if not spec.endswith(".py"):
        return spec
    if not (file.parent / spec).is_file():
        raise UsageError(f"{file}: the rule file '{spec}' is not in {file.parent}")
    return str(file.parent / spec)


def _source(table: dict[str, Any], file: Path) -> dict[str, Any]:
    kind = _text(table, "kind", f"{file}, [[source]]") or "files"
    if kind not in SOURCES:
        hint = suggest(kind, SOURCES) or f"; the kinds are {', '.join(SOURCES)}"
        raise UsageError(f"{file}: unknown source kind '{kind}'{hint}")
    return {**table, "kind": kind}


def _override(table: dict[str, Any], file: Path) -> Override:
    where = f"{file}, [[tolerance]]"
    check_keys(table, ("cases", "rtol", "atol", "reason"), where)
    patterns, reason = _texts(table, "cases", where), _text(table, "reason", where)
    if not patterns:
        raise UsageError(f"{where}: 'cases' must list the names or patterns that it applies to")
    if not reason:
        raise UsageError(f"{where}: the override for {patterns[0]} needs a 'reason'")
    if "rtol" not in table and "atol" not in table:
        raise UsageError(f"{where}: the override for {patterns[0]} needs 'rtol', 'atol' or both")
    for key in ("rtol", "atol"):
        value = table.get(key, 0)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise UsageError(f"{where}: '{key}' must be a finite number, 0 or more, not {value!r}")
    return Override(patterns, Tolerance(table.get("rtol"), table.get("atol"), reason))
