"""Unpacking ONNX Model Zoo archives. Only plain files come out, and only inside their own folder."""

from __future__ import annotations

import hashlib
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from harness.core.errors import LoadError, SkipCase
from harness.core.store import Store

_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_MOST_FILES = 10_000
# Weights hardly compress, so an archive that grows more than this is there to fill the disk.
_MOST_GROWTH = 100
_ALWAYS_ALLOWED = 1 << 30
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def unpack(archive: Path) -> Path:
    """The folder with the archive's one model. It is cached by the archive's content."""
    try:
        with archive.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise LoadError(f"{archive}: is a Git LFS pointer, not the archive; run `git lfs pull`")
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise LoadError(f"{archive}: cannot be read: {error.strerror}") from None
    try:
        folder = Store("models-1/unpacked").folder_made_by(
            digest, lambda into: _extract_checked(archive, into)
        )
    except OSError as error:
        raise SkipCase(f"cannot unpack {archive} in the cache: {error.strerror}") from None
    models = [path for path in folder.rglob("*.onnx") if path.is_file()]
    if len(models) != 1:
        raise LoadError(f"{archive}: must hold one .onnx file, and holds {len(models)}")
    return models[0].parent


def _extract_checked(archive: Path, folder: Path) -> None:
    try:
        _extract(archive, folder)
    except _DAMAGED as error:
        raise LoadError(f"{archive}: is cut off (truncated), corrupt or no archive\n{error}") from None
    except OSError as error:
        raise LoadError(f"{archive}: cannot be unpacked: {error.strerror or error}") from None


def _extract(archive: Path, folder: Path) -> None:
    room = max(_ALWAYS_ALLOWED, _MOST_GROWTH * archive.stat().st_size)
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    for number, (name, size, content) in enumerate(members(archive)):
        path = PureWindowsPath(name)  # which knows both kinds of slash, and drives
        if path.anchor or ".." in path.parts:
            raise LoadError(f"{archive}: is refused, as {name!r} would land outside its folder")
        if content is None:
            raise LoadError(f"{archive}: is refused, as {name!r} is a link or a special file")
        room -= size
        if room < 0 or number >= _MOST_FILES:
            raise LoadError(f"{archive}: is refused, as it unpacks to far more than a model does")
        if not path.name.startswith("._"):  # macOS adds one of these for each file
            target = folder.joinpath(*path.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)


def _tar_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    with tarfile.open(archive) as tar:
        for member in tar:
            if not member.isdir():
                yield member.name, member.size, tar.extractfile(member) if member.isfile() else None


def _zip_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            if not member.is_dir():
                with zipped.open(member) as content:
                    link = stat.S_ISLNK(member.external_attr >> 16)
                    yield member.filename, member.file_size, None if link else content
