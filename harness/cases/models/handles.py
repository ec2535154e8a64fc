"""The cases of a manifest. They fetch their model, and import what it needs, only as they load."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import ClassVar

from harness.cases.models.manifest import SIXTEEN_BITS, Entry, read_manifest
from harness.core.case import Case, Subject
from harness.core.case_files import size_on_disk
from harness.core.errors import SkipCase, UsageError
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.core.schema import suggest
from harness.core.source import Source

# What the usual inputs of a transformers model call their sizes, and their values in the two data sets.
USUAL_SIZES = {"batch": (2, 3), "length": (16, 23), "target_length": (8, 5), "samples": (16000, 12000)}


@dataclass(frozen=True, kw_only=True)
class ModelCase(Case):
    entry: Entry
    options: CaseOptions
    precision: str = "float32"

    copies: ClassVar[int] = 4  # of its weights that are in memory at once, roughly

    def memory_needed(self) -> float:
        return self.copies * (self.entry.megabytes * 2**20 or size_on_disk(self) or 1)


class FileModelCase(ModelCase):
    """An ONNX file, a case folder or an archive of one."""

    def has_variant(self, variant: str) -> bool:
        return variant == "float16" and self.precision == "float32"

    def imports(self) -> Sequence[str]:
        return ("harness.cases.models.onnx_files",)

    def load(self) -> Subject:
        from harness.cases.models.fetch import fetch
        from harness.cases.models.onnx_files import load_onnx

        return load_onnx(
            fetch(self.entry), self.entry, self.options, self.tolerance, self.variant or self.precision
        )


@dataclass(frozen=True, kw_only=True)
class TransformersCase(ModelCase):
    route: str

    copies = 8

    def has_variant(self, variant: str) -> bool:
        return variant in SIXTEEN_BITS and self.precision == "float32"

    def imports(self) -> Sequence[str]:
        return ("torch", "torch._dynamo", "harness.cases.models.pretrained")

    def load(self) -> Subject:
        for package in ("torch", "transformers"):
            if find_spec(package) is None:
                raise SkipCase(f"{package} is not installed: run pip install '.[models]' in a clone")
        from harness.cases.models.fetch import fetch

        folder = fetch(self.entry)
        from harness.cases.models.exporting import Way
        from harness.cases.models.pretrained import load_transformers

        precision, sizes = self.variant or self.precision, USUAL_SIZES | self.entry.sizes
        way = Way(self.entry.name, self.route, precision, sizes, self.options, self.tolerance)
        return load_transformers(folder, self.entry, way)


@dataclass(frozen=True)
class _Keys:
    manifest: str = "models.toml"


def manifest_source(source: Source) -> list[Case]:
    entries, options = read_manifest(source.folder / source.keys(_Keys).manifest), source.options
    _check_dims(entries, options)
    cases: list[Case] = []
    for entry in entries:
        for route, precision in product(entry.routes or ("",), entry.precisions):
            name = "-".join(filter(None, (entry.name, route, precision.removeprefix("float32"))))
            kind = partial(TransformersCase, route=route) if route else partial(FileModelCase)
            cases.append(kind(id=f"{source.suite}/{name}", entry=entry, options=options, precision=precision))
    return cases


class ZooArchiveFormat(Format):
    """A Model Zoo archive given as a path."""

    suffixes = (".tar.gz", ".tgz")

    def cases(self, path: Path, id: str, options: CaseOptions) -> list[Case]:
        return [FileModelCase(id=id, entry=Entry(name=path.name, path=path), options=options)]


def _check_dims(entries: list[Entry], options: CaseOptions) -> None:
    """Refuses a `--dim` that no model has. Each model ignores it, so a typo would go unnoticed."""
    if all(entry.routes or entry.sizes for entry in entries):
        known = {name for entry in entries for name in (*entry.sizes, *(USUAL_SIZES if entry.routes else ()))}
        if unknown := sorted(options.dims.keys() - known):
            hint = suggest(unknown[0], known) or f"; the sizes are {', '.join(sorted(known))}"
            raise UsageError(f"--dim names '{unknown[0]}', which no model of the manifest has{hint}")
