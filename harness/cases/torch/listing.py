"""The `torch-database` source: samples of PyTorch's OpInfo and ModuleInfo entries."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from harness.cases.torch.catalogue import catalogue
from harness.core.case import Case, Subject
from harness.core.errors import UsageError
from harness.core.schema import choose, suggest
from harness.core.source import Source
from harness.formats.torch.handles import TorchCase, routed

DTYPES = (
    *("float32", "float64", "float16", "bfloat16", "complex64", "complex128"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
)
_DATABASES = ("opinfo", "backward", "moduleinfo")
_SETTINGS = ("samples", "dtypes", "route")


@dataclass(frozen=True, kw_only=True)
class EntryCase(TorchCase):
    """A sample of an OpInfo or ModuleInfo entry."""

    kind: str
    entry: str
    dtype: str
    sample: str

    def imports(self) -> tuple[str, ...]:
        database = "common_modules" if self.kind == "moduleinfo" else "common_methods_invocations"
        return (*super().imports(), "harness.cases.torch.entries", f"torch.testing._internal.{database}")

    def read(self) -> Subject:
        from harness.cases.torch.entries import load_entry

        return load_entry(self.kind, self.entry, self.dtype, self.sample)


@dataclass(frozen=True)
class _Keys:
    database: str
    samples: Annotated[
        dict[str, Annotated[int, Meta(gt=0)]],
        Meta(min_length=1, description="a table as in { float32 = 3, int64 = 1 }"),
    ] = field(default_factory=lambda: {"float32": 1})


def database_source(source: Source) -> list[Case]:
    """Samples of one of PyTorch's databases. The table's `samples` says how many for each dtype."""
    keys = source.keys(_Keys)
    kind = choose(keys.database, _DATABASES, "database", source.where)
    counts = _sample_counts(source, keys.samples)
    found = catalogue(kind, list(counts))
    cases = [
        EntryCase(
            id=f"{source.suite}/{kind}/{entry}.{dtype}.{name}",
            kind=kind,
            entry=entry,
            dtype=dtype,
            sample=name,
        )
        for entry in sorted(next(iter(found.values())))
        for dtype, count in counts.items()
        for name in sorted(found[dtype][entry][:count], key=lambda name: (len(name), name))
    ]
    return [routed(case, source.options) for case in cases]


def _sample_counts(source: Source, table: dict[str, int]) -> dict[str, int | None]:
    """How many samples to take for each dtype, after `--set dtypes=` and `samples=`. None means all."""
    settings = source.options.settings
    for key in settings:
        if key not in _SETTINGS and (hint := suggest(key, _SETTINGS)):
            raise UsageError(f"--set {key}: no such setting{hint}")
    named = settings.get("dtypes")
    dtypes = list(table) if named is None else DTYPES if named == "all" else named.replace(" ", "").split(",")
    for dtype in dtypes:
        choose(dtype, DTYPES, "dtype", source.where if named is None else "--set dtypes")
    count = settings.get("samples")
    if count is None:
        return {dtype: table.get(dtype, 1) for dtype in dtypes}
    if count != "all" and not (count.isdecimal() and int(count) > 0):
        raise UsageError(f"--set samples={count}: give a number, 1 or more, or 'all'")
    return dict.fromkeys(dtypes, None if count == "all" else int(count))
