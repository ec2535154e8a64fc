"""The `architectures` source: a case for each model type of a package. Only loading imports the package."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from harness.cases.architectures.recipes import PACKAGES, read_recipes
from harness.cases.models.manifest import ROUTES, SIXTEEN_BITS
from harness.core.case import Case, Subject
from harness.core.errors import SkipCase
from harness.core.options import CaseOptions
from harness.core.schema import choose
from harness.core.source import Source
from harness.core.store import Store

_EXTRAS = {"transformers": "models", "diffusers": "models", "timm": "vision", "torchvision": "vision"}


@dataclass(frozen=True, kw_only=True)
class ArchitectureCase(Case):
    package: str
    family: str  # the name of its case, and of its exceptions
    model: str  # what the package builds it by
    route: str
    recipes: Path
    options: CaseOptions

    def has_variant(self, variant: str) -> bool:
        return variant in SIXTEEN_BITS

    def imports(self) -> Sequence[str]:
        return ("torch", "torch._dynamo", "harness.cases.architectures.loading", PACKAGES[self.package])

    def load(self) -> Subject:
        from harness.cases.architectures.loading import load_architecture

        return load_architecture(self)


@dataclass(frozen=True, kw_only=True)
class AbsentCase(Case):
    """Stands for the cases of a package that cannot be used here."""

    reason: str

    def has_variant(self, variant: str) -> bool:
        return variant in SIXTEEN_BITS

    def load(self) -> Subject:
        raise SkipCase(self.reason)


@dataclass(frozen=True)
class _Keys:
    package: str
    recipes: str = "recipes.toml"
    routes: tuple[str, ...] = ("export",)


def architectures_source(source: Source) -> list[Case]:
    keys = source.keys(_Keys)
    package, recipes = choose(keys.package, PACKAGES, "package", source.where), source.folder / keys.recipes
    read_recipes(recipes)
    routes = _routes(source, keys.routes)
    found = _families(package)
    if isinstance(found, str):
        return [AbsentCase(id=f"{source.suite}/{package}", reason=found)]
    folder = source.suite if package == "transformers" else f"{source.suite}/{package}"
    return [
        ArchitectureCase(
            id=f"{folder}/{family}-{route}",
            package=package,
            family=family,
            model=model,
            route=route,
            recipes=recipes,
            options=source.options,
        )
        for family, model in sorted(found.items())
        for route in routes
        if package == "transformers" or not route.endswith("-decode")
    ]


def _routes(source: Source, usual: Sequence[str]) -> list[str]:
    named = source.options.settings.get("route")
    routes = usual if named is None else ROUTES if named == "all" else named.replace(" ", "").split(",")
    where = source.where if named is None else "--set route"
    return [choose(route, ROUTES, "route", where) for route in dict.fromkeys(routes)]


def _families(package: str) -> dict[str, str] | str:
    """Or why there are none. Finding out means importing the package, so the answer is kept on disk."""
    versions = {
        name: [each.version for each in metadata.distributions(name=name)] for name in ("torch", *PACKAGES)
    }
    if absent := [name for name in ("torch", package) if not versions[name]]:
        return f"{absent[0]} is not installed: run pip install '.[{_EXTRAS[package]}]' in a clone"
    code = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("from_*.py")))
    key = f"{package}.{hashlib.sha256(code + repr(versions).encode()).hexdigest()[:16]}"
    [listing] = store().written_by([key], f"{__package__}.listing", f"listing the models of {package}")
    found: dict[str, str] | str = json.loads(listing)
    return found


def store() -> Store:
    return Store("architectures-1")
