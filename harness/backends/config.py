"""Config files, and the configs that are known without one. Reading them imports no compiler."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harness.core.backend import Backend
from harness.core.config import CaseLists, Config, check_name
from harness.core.errors import UsageError
from harness.core.plugins import BACKENDS, BrokenPlugin, blaming_plugin, load_plugin, plugin_names
from harness.core.schema import Table, check_keys, choose, read_toml, required_keys, validate, versioned

FORMAT_VERSION = 1
DEFAULT_KIND = "mlir"
_BUILT_IN = Path(__file__).with_name("configs.toml")
_JSON_SUFFIXES = (".json", ".json5")


@dataclass(frozen=True)
class _ConfigFile:
    configs: Annotated[Table, Meta(description="[configs.NAME] tables")] = field(default_factory=dict)


@dataclass(frozen=True)
class _CommonKeys:
    """The keys that every config has. The rest of a table belongs to its backend."""

    extends: str = ""
    backend: str = ""
    description: str = ""
    rules: tuple[str, ...] = ()


class _Catalogue:
    def __init__(self) -> None:
        self.configs: dict[str, Config] = {}
        self._taken = {"all"}
        self.add_file(_BUILT_IN)
        for kind in plugin_names(BACKENDS):
            # Installing a backend must not break a file that already uses its name, so these are not taken.
            with suppress(BrokenPlugin):  # reported when it is asked for
                if config := own_config(kind):
                    self.configs.setdefault(kind, config)

    def add_file(self, path: Path) -> list[str]:
        """Reads a config file, and returns the names of its configs."""
        if path.suffix.lower() in _JSON_SUFFIXES:
            from harness.backends.iree.test_suites import read_config

            return [self._add(read_config(path), path)]
        tables = validate(versioned(read_toml(path), FORMAT_VERSION, path), _ConfigFile, path).configs
        if not tables:
            raise UsageError(f"{path}: no [configs.NAME] table")
        for name, table in tables.items():
            where = f"{path}: [configs.{name}]"
            check_name(name, where)
            self._add(self._build(name, table, path.absolute().parent, where), where)
        return list(tables)

    def _add(self, config: Config, where: object) -> str:
        if config.name in self._taken:
            raise UsageError(f"{where}: the name '{config.name}' is taken; choose another")
        self._taken.add(config.name)
        self.configs[config.name] = config
        return config.name

    def _build(self, name: str, table: Table, folder: Path, where: str) -> Config:
        common = validate(table, _CommonKeys, where, ignore_unknown=True)
        base = self.configs[choose(common.extends, self.configs, "config", where)] if common.extends else None
        kind = common.backend or (base.kind if base else DEFAULT_KIND)
        backend = _backend_class(choose(kind, plugin_names(BACKENDS), "backend", where))
        check_keys(table, (*vars(common), *(key.name for key in fields(backend) if key.init)), where)
        own = {key: value for key, value in table.items() if key not in vars(common)}
        inherited = base.backend if base and base.kind == kind else None
        try:
            rules = [*(base.rules if base else ()), *(resolve_rules(spec, folder) for spec in common.rules)]
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
        with blaming_plugin(f"'{kind}' cannot be set up for {where}"):
            made = backend.from_table(own, inherited, folder, where)
        return Config(
            name,
            kind,
            made,
            common.description,
            ancestors=(base.name, *base.ancestors) if base else (),
            lists=base.lists if base else CaseLists(),
        ).with_rules(rules)


def own_config(kind: str) -> Config | None:
    """The config named after a backend, or None if the backend needs keys. Raises BrokenPlugin."""
    backend = _backend_class(kind)
    with blaming_plugin(f"'{kind}' cannot be set up"), suppress(UsageError):
        check_name(kind, kind)
        description = (backend.__doc__ or "").strip().partition("\n")[0]
        return Config(kind, kind, backend.from_table({}, None, Path(), kind), description)
    return None


def _backend_class(kind: str) -> type[Backend]:
    backend = load_plugin(BACKENDS, kind)
    if not (isinstance(backend, type) and issubclass(backend, Backend)):
        raise BrokenPlugin(f"the plug-in '{kind}' in {BACKENDS} is no subclass of harness.plugins.Backend")
    if absent := sorted(backend.__abstractmethods__):
        raise BrokenPlugin(f"the backend '{kind}' has no method {absent[0]}")
    return backend


def load_configs(files: Iterable[Path] = ()) -> dict[str, Config]:
    """The built-in configs, those of installed backends, and those in `files`, by name."""
    return configs_for((), files)[0]


def configs_for(names: Sequence[str], files: Iterable[Path]) -> tuple[dict[str, Config], list[str]]:
    """The known configs and the chosen names. A file among `names` stands for the configs in it."""
    paths, catalogue = {name: Path(name).absolute() for name in names if is_config_file(name)}, _Catalogue()
    added = {path: catalogue.add_file(path) for path in dict.fromkeys([*map(Path, files), *paths.values()])}
    chosen = [each for name in names for each in (added[paths[name]] if name in paths else [name])]
    return catalogue.configs, [config.name for config in select_configs(chosen, catalogue.configs)]


def select_configs(names: Iterable[str], known: Mapping[str, Config]) -> list[Config]:
    """The configs with these names, each once. `all` stands for every config."""
    chosen = dict.fromkeys(each for name in names for each in (known if name == "all" else [name]))
    for name in chosen:
        if name not in known and name in plugin_names(BACKENDS) and not own_config(name):
            keys = " and ".join(required_keys(_backend_class(name))) or "its keys"
            raise UsageError(f'{name} is a backend: write a config with backend = "{name}" and {keys}')
    return [known[choose(name, known, "config")] for name in chosen]


def is_config_file(name: str) -> bool:
    return name.lower().endswith((".toml", *_JSON_SUFFIXES))


def get_config(name: str, files: Iterable[Path] = ()) -> Config:
    known = load_configs(files)
    return known[choose(name, known, "config")]


def resolve_rules(spec: str, folder: Path) -> str:
    """A rule file's absolute path, or a module's name as it is."""
    if not spec.endswith(".py"):
        return spec
    path = folder / Path(spec).expanduser()
    if not path.is_file():
        raise UsageError(f"{path}: no such rule file")
    return str(path.absolute())
