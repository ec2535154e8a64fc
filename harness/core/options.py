"""What the command line says about cases."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.schema import choose

ORIGINAL = "original"
SAVED_CONFIGS = "saved-configs.toml"  # what a run writes of its configs, for its commands
DTYPE_VARIANTS = (
    *("float16", "bfloat16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
VARIANTS = (ORIGINAL, "dynamic", "constant", "dtypes", *DTYPE_VARIANTS)


@dataclass(frozen=True)
class CaseOptions:
    inputs: dict[str, Path] = field(default_factory=dict)  # input name to its .npy, .npz or .pb file
    dims: dict[str, int] = field(default_factory=dict)  # sizes of symbolic dimensions
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    variants: tuple[str, ...] = ()  # run these in place of the cases as they are
    sample: int | None = None  # a fixed sample of this many cases from each selection
    settings: dict[str, str] = field(default_factory=dict)  # for a suite's sources
    entry: str = ""  # the function of an MLIR module to call
    parameters: tuple[tuple[str, Path], ...] = ()  # archives of an MLIR module's weights, with their scopes

    def check(self) -> None:
        for variant in self.variants:
            choose(variant, VARIANTS, "variant")
        for name, value in (("--rtol", self.rtol), ("--atol", self.atol), ("--seed", self.seed)):
            if value is not None and not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a finite number, 0 or more, not {value}")
        if self.sample is not None and self.sample < 1:
            raise UsageError(f"--sample must be 1 or more, not {self.sample}")
        for name, size in self.dims.items():
            if size < 0:
                raise UsageError(f"--dim {name}={size}: a size cannot be negative")
        for name, path in self.inputs.items():
            if not Path(path).is_file():
                raise UsageError(f"--input {name}={path}: no such file")
        for _, path in self.parameters:
            if not Path(path).is_file():
                raise UsageError(f"--parameters {path}: no such file")

    def variant_names(self) -> list[str]:
        """The variants asked for, with `dtypes` spelt out."""
        groups = [DTYPE_VARIANTS if variant == "dtypes" else (variant,) for variant in self.variants]
        return list(dict.fromkeys(name for group in groups for name in group))


def scoped_archive(word: str, folder: Path) -> tuple[str, Path]:
    """Reads `SCOPE=FILE` or `FILE`, as `iree-run-module --parameters` takes them."""
    scope, separator, file = word.partition("=")
    return (scope, folder / file) if separator and not (folder / word).exists() else ("", folder / word)


_used: ContextVar[list[str] | None] = ContextVar("used", default=None)


@contextmanager
def recording_use(words: list[str]) -> Iterator[None]:
    """Has `mark_used` add to `words`, while a case loads."""
    token = _used.set(words)
    try:
        yield
    finally:
        _used.reset(token)


def mark_used(option: str, names: Iterable[str] = ("",)) -> None:
    """Says that the case being loaded takes these names of `--input` or `--dim`, or an option like `--entry`.

    The run names each that no case takes.
    """
    if (words := _used.get()) is not None:
        words += [word for name in names if (word := f"{option} {name}".rstrip()) not in words]
