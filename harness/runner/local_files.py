"""The files on this machine that a task reads: to size it, to notice a change, and to send it elsewhere."""

from __future__ import annotations

import glob
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from harness.runner import Task

_LOCATION_KEY = b"\n\x08location\x12"  # how protobuf starts the entry that names a file of external data


def with_paths(task: Task, change: Callable[[Path], Path]) -> Task:
    """The task with each of its paths changed, those of its rule files too."""
    rules = tuple(str(change(Path(rule))) if rule.endswith(".py") else rule for rule in task.config.rules)
    return replace(task, case=_mapped(task.case, change), config=replace(task.config, rules=rules))


def _mapped(value: Any, change: Callable[[Path], Path]) -> Any:
    if isinstance(value, Path):
        return change(value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _mapped(getattr(value, f.name), change) for f in fields(value)})
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, change) for item in value)
    return value


def files_of(task: Task) -> list[Path]:
    """Absolute paths, with links left as they are."""
    found: set[Path] = set()

    def note(path: Path) -> Path:
        found.update(_files_at(absolute(path)))
        return path

    with_paths(task, note)
    return sorted(found)


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _files_at(path: Path) -> Iterator[Path]:
    if os.path.isdir(path):
        for folder, inner, names in os.walk(path, followlinks=True):
            inner[:] = [name for name in inner if _is_worth_entering(Path(folder, name))]
            yield from filter(os.path.isfile, (Path(folder, name) for name in names))
    elif os.path.isfile(path):
        yield path
        if path.suffix == ".py":  # it may import the files beside it
            yield from path.parent.glob("*.py")
        elif path.suffix.lower() == ".onnx":
            yield from path.parent.glob(f"{glob.escape(path.stem)}_output_*.pb")
            yield from _external_data(path, path.stat().st_mtime_ns)


def _is_worth_entering(folder: Path) -> bool:
    leads_back = folder.is_symlink() and folder.resolve() in {above.resolve() for above in folder.parents}
    return not (leads_back or folder.name.startswith(".") or folder.name == "__pycache__")


@cache
def _external_data(model: Path, _modified: int) -> set[Path]:
    """Searched for in the bytes: parsing a zoo of models would take long, and their size in memory."""
    names = set()
    with (
        suppress(OSError, ValueError, IndexError),
        model.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        at = 0
        while (at := content.find(_LOCATION_KEY, at)) >= 0:
            at += len(_LOCATION_KEY) + 1
            length = content[at - 1]
            if length >= 0x80:  # a varint of two bytes
                length, at = (length & 0x7F) | content[at] << 7, at + 1
            names.add(os.fsdecode(content[at : at + length]))
    files = (absolute(model.parent / name) for name in names)
    return {file for file in files if os.path.isfile(file) and _belongs_to(file, model)}


def _belongs_to(file: Path, model: Path) -> bool:
    """A model must not get any other file of this machine sent away by naming it."""
    folders = (model.parent.resolve(), model.resolve().parent)
    return file.is_relative_to(model.parent) and any(map(file.resolve().is_relative_to, folders))
