"""Configs: rows of data that pair a frontend with a target. Reading them imports no compiler."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.core.errors import UsageError
from harness.core.results import current_architecture
from harness.core.schema import check_keys, read_toml, suggest

FORMAT_VERSION = 1
FRONTENDS = ("native", "upstream", "torch-mlir-linalg", "torch-mlir-tosa", "torch-mlir-stablehlo")
_BUILT_IN = Path(__file__).with_name("configs.toml")
_JSON_SUFFIXES = (".json", ".json5")
_TEXT_KEYS = ("extends", "description", "frontend", "target", "compiler", "device", "profile")
_LIST_KEYS = ("flags", "without", "rules")


@dataclass(frozen=True)
class CaseLists:
    """What a config file of iree-test-suites says of cases, by the last part of their ids."""

    skipped: frozenset[str] = frozenset()
    not_run: frozenset[str] = frozenset()
    failing_to_compile: frozenset[str] = frozenset()
    failing_to_run: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Config:
    name: str
    frontend: str
    target: str
    description: str = ""
    target_flags: tuple[str, ...] = ()
    own_flags: tuple[str, ...] = ()
    compiler: str = ""  # an `iree-compile` to run in place of the installed library
    device: str = ""
    profile: str = "default"
    without: tuple[str, ...] = ()  # workarounds of the lowering that are switched off
    rules: tuple[str, ...] = ()
    opset_version: int = 0  # `iree-import-onnx --opset-version`, for the upstream frontend
    lists: CaseLists = CaseLists()

    @property
    def flags(self) -> tuple[str, ...]:
        return _overridden(self.target_flags, self.own_flags)

    def with_rules(self, rules: Iterable[str]) -> Config:
        return replace(self, rules=tuple(dict.fromkeys((*self.rules, *rules))))

    def describe(self) -> dict[str, str]:
        """Two configs share a frontend, or a target, exactly when these texts are equal."""
        frontend = [self.frontend, *(f"without {name}" for name in self.without)]
        if self.profile == "plain":
            frontend.append("without workarounds")
        if self.opset_version:
            frontend.append(f"at opset {self.opset_version}")
        target = [self.target, *self.own_flags, self.compiler]
        return {"frontend": " ".join(frontend), "target": " ".join(target).strip()}

    @property
    def needs_torch_mlir(self) -> bool:
        return self.target == "jit" or self.frontend.startswith("torch-mlir")

    def missing(self) -> str:
        """Why this config cannot be used here, or nothing."""
        if self.needs_torch_mlir and find_spec("torch_mlir") is None:
            return "torch-mlir is not installed: run pip install '.[torch-mlir]' in a clone"
        return ""


def load_configs(files: Iterable[Path] = ()) -> dict[str, Config]:
    """The built-in configs and those in `files`, by name."""
    built_in = read_toml(_BUILT_IN)
    configs: dict[str, Config] = {}
    for path in (_BUILT_IN, *files):
        _add_file(path, configs, built_in["targets"])
    return configs


def _add_file(path: Path, configs: dict[str, Config], targets: dict[str, Any]) -> list[str]:
    """Gives the names that the file adds."""
    if path.suffix in _JSON_SUFFIXES:
        from harness.backends.iree.test_suites import read_config

        config = read_config(path)
        _check_unused(config.name, configs, str(path))
        configs[config.name] = config
        return [config.name]
    tables = (read_toml(path) if path == _BUILT_IN else _read_user_file(path))["configs"]
    for name, table in tables.items():
        where = f"{path}: [configs.{name}]"
        _check_unused(name, configs, where)
        configs[name] = _build(name, table, configs, targets, path.absolute().parent, where)
    return list(tables)


def _check_unused(name: str, configs: dict[str, Config], where: str) -> None:
    if name in configs or name == "all":
        raise UsageError(f"{where}: the name '{name}' is taken; choose another")


def select_configs(names: Iterable[str], known: dict[str, Config]) -> list[Config]:
    """`all` stands for every config."""
    chosen = [each for name in names for each in (known if name == "all" else [name])]
    return [_choose(name, known, "config") for name in dict.fromkeys(chosen)]


def configs_for(names: Sequence[str], files: Iterable[Path]) -> tuple[dict[str, Config], list[str]]:
    """The known configs and the chosen names. A file among `names` stands for the configs in it."""
    paths = {name: Path(name).absolute() for name in names if is_config_file(name)}
    known, targets = load_configs(), read_toml(_BUILT_IN)["targets"]
    added = {path: _add_file(path, known, targets) for path in dict.fromkeys([*files, *paths.values()])}
    chosen = [each for name in names for each in (added[paths[name]] if name in paths else [name])]
    return known, [config.name for config in select_configs(chosen, known)]


def is_config_file(name: str) -> bool:
    return name.endswith((".toml", *_JSON_SUFFIXES))


def get_config(name: str, files: Iterable[Path] = ()) -> Config:
    return _choose(name, load_configs(files), "config")


def resolve_rules(spec: str, folder: Path) -> str:
    """A rule file's absolute path, or a module's name as it is."""
    if not spec.endswith(".py"):
        return spec
    path = folder / Path(spec).expanduser()
    if not path.is_file():
        raise UsageError(f"{path}: no such rule file")
    return str(path.absolute())


def _choose(name: str, known: dict[str, Any], what: str) -> Any:
    if name not in known:
        hint = suggest(name, known) or f"; the {what}s are {', '.join(known)}"
        raise UsageError(f"unknown {what} '{name}'{hint}")
    return known[name]


def _read_user_file(path: Path) -> dict[str, Any]:
    document = read_toml(path)
    check_keys(document, ("format", "configs"), str(path))
    if document.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise UsageError(f"{path}: format {document['format']} is not known; this version reads format 1")
    if not isinstance(document.get("configs"), dict) or not document["configs"]:
        raise UsageError(f"{path}: no [configs.NAME] table")
    return document


def check_name(name: str, where: str) -> None:
    if not name[:1].isalnum() or not all(letter.isalnum() or letter in "-_.+" for letter in name):
        raise UsageError(f"{where}: a name becomes a file name, so use letters, digits, '-', '_' and '.'")


def _check_types(table: Any, where: str) -> None:
    if not isinstance(table, dict):
        raise UsageError(f"{where}: expected a table")
    check_keys(table, (*_TEXT_KEYS, *_LIST_KEYS, "opset_version"), where)
    for key, value in table.items():
        if key in _TEXT_KEYS and not isinstance(value, str):
            raise UsageError(f"{where}: {key} must be a string")
        if key in _LIST_KEYS and not (isinstance(value, list) and all(isinstance(v, str) for v in value)):
            raise UsageError(f"{where}: {key} must be a list of strings")
        if key == "opset_version" and (type(value) is not int or value < 0):
            raise UsageError(f"{where}: {key} must be a whole number")


def _build(
    name: str, table: Any, configs: dict[str, Config], targets: dict[str, Any], folder: Path, where: str
) -> Config:
    check_name(name, where)
    _check_types(table, where)
    try:
        if "extends" in table:
            config = replace(_choose(table["extends"], configs, "config"), name=name, description="")
        elif "frontend" in table and "target" in table:
            config = Config(name, table["frontend"], table["target"])
        else:
            raise UsageError("give either extends, or frontend and target")
        if "target" in table:
            config = _retarget(config, table["target"], _choose(table["target"], targets, "target"))
        plain = ("description", "frontend", "device", "profile", "opset_version")
        config = replace(
            config,
            **{key: table[key] for key in plain if key in table},
            own_flags=_overridden(config.own_flags, table.get("flags", ())),
            without=(*config.without, *table.get("without", ())),
            compiler=_find_compiler(table["compiler"], folder) if "compiler" in table else config.compiler,
        )
        _choose(config.frontend, dict.fromkeys(FRONTENDS), "frontend")
        if config.target == "jit" and (config.flags or config.compiler or config.frontend == "upstream"):
            raise UsageError("the jit target takes no flags, no compiler and no upstream frontend")
        return config.with_rules(resolve_rules(spec, folder) for spec in table.get("rules", ()))
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


def _retarget(config: Config, name: str, target: dict[str, Any]) -> Config:
    special = target.get("architecture_flags", {}).get(current_architecture(), ())
    return replace(
        config,
        target=name,
        target_flags=_overridden(target.get("flags", ()), special),
        device=target.get("device", ""),
        profile=target.get("profile", "default"),
    )


def _overridden(flags: Sequence[str], later: Sequence[str]) -> tuple[str, ...]:
    replaced = {flag.partition("=")[0] for flag in later}
    return (*(flag for flag in flags if flag.partition("=")[0] not in replaced), *later)


def _find_compiler(spec: str, folder: Path) -> str:
    beside = folder / Path(spec).expanduser()
    found = str(beside) if beside.is_file() else shutil.which(spec)
    if found is None:
        raise UsageError(f"compiler '{spec}' is not there")
    if not os.access(found, os.X_OK):
        raise UsageError(f"compiler '{found}' is not executable")
    return os.path.abspath(found)
