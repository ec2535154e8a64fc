"""How to shrink a config, and what to feed a model, as a file. docs/architectures.md lists its keys."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.cases.models.manifest import InputSpec, read_input
from harness.core.errors import UsageError
from harness.core.schema import Count, Table, choose, read_toml, validate, versioned

FORMAT_VERSION = 1
# The module that has each one's `families` and `drafts`.
PACKAGES = {
    name: f"{__package__}.from_{name}" for name in ("transformers", "diffusers", "timm", "torchvision")
}
_OF_LAYERS = ("layers", "first layers", "some layers", "each layer")
ROLES = ("", *_OF_LAYERS, "heads", "shared heads", "head size", "width", "token")


@dataclass(frozen=True)
class Rule:
    keys: str  # a regular expression for the whole name of a setting
    most: Count = 0  # 0 leaves it as it is
    role: str = ""


@dataclass(frozen=True)
class Size:
    """A size of the inputs that a model's settings decide."""

    keys: tuple[str, ...] = ()  # the first of these that it has
    default: Count = 0  # 0: inputs of this size do not apply to a model that has none of them
    times: Count = 1
    item: int = -1  # of a list


@dataclass(frozen=True)
class Exceptions:
    architecture: str = ""  # the class, or the name that timm or torchvision builds it by
    config: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipes:
    rules: list[Rule]
    sizes: dict[str, Size]
    inputs: list[dict[str, InputSpec]]
    exceptions: dict[str, dict[str, Exceptions]]  # by package, and then by family

    def rule_for(self, key: str) -> Rule:
        return next((rule for rule in self.rules if re.fullmatch(rule.keys, key)), Rule(""))

    def exceptions_for(self, package: str, family: str) -> Exceptions:
        return self.exceptions.get(package, {}).get(family, Exceptions())


@dataclass(frozen=True)
class _File:
    rule: list[Table] = field(default_factory=list)
    sizes: Table = field(default_factory=dict)
    inputs: list[Table] = field(default_factory=list)
    exceptions: dict[str, Table] = field(default_factory=dict)


def read_recipes(file: Path) -> Recipes:
    """Raises UsageError."""
    return _read(file, file.stat().st_mtime_ns if file.exists() else 0)


@lru_cache(maxsize=4)
def _read(file: Path, _modified: int) -> Recipes:
    written = validate(versioned(read_toml(file), FORMAT_VERSION, file), _File, file)
    return Recipes(
        [_rule(table, f"{file}, [[rule]]") for table in written.rule],
        {name: validate(table, Size, f"{file}, [sizes] {name}") for name, table in written.sizes.items()},
        [_inputs(table, f"{file}, [[inputs]]") for table in written.inputs],
        {
            choose(package, PACKAGES, "package", f"{file}, [exceptions]"): {
                family: _exceptions(table, f"{file}, [exceptions.{package}] {family}")
                for family, table in tables.items()
            }
            for package, tables in written.exceptions.items()
        },
    )


def _rule(table: Table, where: str) -> Rule:
    rule = validate(table, Rule, where)
    choose(rule.role, ROLES, "role", where)
    try:
        re.compile(rule.keys)
    except re.error as error:
        raise UsageError(f"{where}: {rule.keys!r} is no regular expression: {error}") from None
    return rule


def _inputs(table: Table, where: str) -> dict[str, InputSpec]:
    return {name: read_input(spec, True, f"{where}, input '{name}'") for name, spec in table.items()}


def _exceptions(table: object, where: str) -> Exceptions:
    written = validate(table, Exceptions, where)
    return replace(written, inputs=_inputs(written.inputs, where))
