"""The files that hold a model's external data, found without parsing the model."""

from __future__ import annotations

import mmap
import os
from contextlib import suppress
from pathlib import Path

_LOCATION_KEY = b"\n\x08location\x12"  # how protobuf starts the entry that names a file of external data


def external_files(model: Path) -> set[Path]:
    files = (Path(os.path.abspath(model.parent / name)) for name in external_names(model))
    return {file for file in files if os.path.isfile(file) and _belongs_to(file, model)}


def external_names(model: Path) -> set[str]:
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
    return names


def data_folders(model: Path) -> list[Path]:
    """Where a model's external data may really lie, once links are followed.

    A snapshot in huggingface_hub's cache holds links to its repository's `blobs`, and those may in turn be
    links to the `blobs` that all repositories share.
    """
    folders = [model.parent.resolve(), model.resolve().parent]
    for above in folders[0].parents:
        if above.name == "snapshots" and above.parent.name.startswith("models--"):
            folders += [above.parent / "blobs", above.parent.parent / "blobs"]
    return folders


def _belongs_to(file: Path, model: Path) -> bool:
    """Whether a file lies under the model's folder. No other file may be sent to a cluster with it."""
    return file.is_relative_to(model.parent) and any(map(file.resolve().is_relative_to, data_folders(model)))
