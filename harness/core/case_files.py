"""The files on this machine that a case reads: to size it, to notice a change, and to send it elsewhere."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from harness.core.format import formats


def size_on_disk(case: object) -> int:
    return sum(file.stat().st_size for file in files_in(case))


def files_in(value: object) -> list[Path]:
    """The files at and under the paths that a case holds in its fields."""
    return sorted({file for path in _paths(value) for file in _files_at(absolute(path))})


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)
    elif is_dataclass(value):
        yield from _paths([item for item in vars(value).values() if not isinstance(item, str | int | None)])


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _files_at(path: Path) -> Iterator[Path]:
    if os.path.isdir(path):
        for folder, inner, names in os.walk(path, followlinks=True):
            inner[:] = [name for name in inner if _is_worth_entering(Path(folder, name))]
            yield from filter(os.path.isfile, (Path(folder, name) for name in names))
    elif os.path.isfile(path):
        yield path
        for format in formats():
            if path.name.lower().endswith(format.suffixes):
                yield from format.companions(path)


def _is_worth_entering(folder: Path) -> bool:
    leads_back = folder.is_symlink() and folder.resolve() in {above.resolve() for above in folder.parents}
    return not (leads_back or folder.name.startswith(".") or folder.name == "__pycache__")
