"""Compiled modules and compile errors on disk, by MLIR content, flags and compiler build; and exports.

An entry is a small JSON file that names a module, which the cases of one batch share. Every file carries
its checksum and appears by a rename, so runs need no locks, and a damaged or evicted file is only a miss.
"""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.backends.mlir.diagnostics import compile_failure
from harness.core.backend import Binary, Failure
from harness.core.files import link_or_copy
from harness.core.store import cache_dir

FORMAT_VERSION = 1
_LARGEST_SHARE = 0.25  # of the limit: one model must not push out everything else
_AFTER_TRIM = 0.8
_CHECKSUM_BYTES = 32


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _keyed_checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + hashlib.sha256(content).digest()).digest()


class CompileCache:
    def __init__(self, limit: int, folder: Path | None = None) -> None:
        self.folder = folder or cache_dir() / f"compiled-{FORMAT_VERSION}"
        self._limit = limit
        self._written = 0

    def key(self, source: Path, compiler: str) -> str:
        return _digest(f"{file_digest(source)}\n{compiler}")

    def get(self, key: str, into: Path, *, shared: bool) -> Binary | Failure | None:
        """What compiling alone gave, or with `shared` in a batch. The module is put in the folder `into`."""
        path = self._entry_path(key, shared)
        try:
            checksum, _, text = path.read_text(encoding="ascii").partition("\n")
            if checksum != _digest(path.name + text):
                return None
            entry = json.loads(text)
            os.utime(path)
            if "module" not in entry:
                return compile_failure(entry["diagnostics"])
            return Binary(self._fetch(entry["module"], into), entry["entry"], shared)
        except (OSError, ValueError, KeyError):
            return None

    def _fetch(self, checksum: str, into: Path) -> Path:
        """A name of our own for the module, which another run's eviction cannot take away."""
        stored, own = self.folder / f"{checksum}.vmfb", into / f"{checksum}.vmfb"
        if not own.exists():
            link_or_copy(stored, own)
            if file_digest(own) != checksum:
                own.unlink()
                stored.unlink()
                raise ValueError("damaged module")
            os.utime(stored)
        return own

    def put(self, binaries: dict[str, Binary]) -> None:
        """Stores one module under the keys of the cases in it."""
        path = next(iter(binaries.values())).path
        size = path.stat().st_size
        if size > self._limit * _LARGEST_SHARE:
            return
        checksum = file_digest(path)
        self._publish(self.folder / f"{checksum}.vmfb", path)
        for key, binary in binaries.items():
            self._put_entry(self._entry_path(key, binary.shared), {"module": checksum, "entry": binary.entry})
        self._count(size)

    def read(self, key: str) -> bytes | None:
        """What a case has kept with `write`."""
        path = self.folder / f"{key}.export"
        with suppress(OSError), path.open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _keyed_checksum(key, content):
                os.utime(path)
                return content
        return None

    def write(self, key: str, content: bytes) -> None:
        if len(content) <= self._limit * _LARGEST_SHARE:
            self._publish(self.folder / f"{key}.export", _keyed_checksum(key, content) + content)
            self._count(len(content))

    def _count(self, size: int) -> None:
        self._written += size
        if self._written > self._limit * (1 - _AFTER_TRIM) / 4:
            self.trim()

    def put_failure(self, key: str, failure: Failure) -> None:
        """Only a diagnosed error: a crash or a lack of memory may be this machine's bad moment."""
        if failure.diagnostics:
            self._put_entry(self._entry_path(key, shared=False), {"diagnostics": failure.diagnostics})

    def trim(self) -> None:
        """Removes the files used longest ago, if the cache is over its limit."""
        self._written = 0
        files = []
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    stat = entry.stat()
                    files.append((stat.st_mtime, max(stat.st_size, 4096), entry.path))
        total = sum(size for _, size, _ in files)
        if total <= self._limit:
            return
        for _, size, path in sorted(files):
            if total <= self._limit * _AFTER_TRIM:
                break
            with suppress(OSError):
                os.unlink(path)
            total -= size

    def _entry_path(self, key: str, shared: bool) -> Path:
        return self.folder / f"{key}.{'batch' if shared else 'alone'}"

    def _put_entry(self, path: Path, entry: dict[str, Any]) -> None:
        text = json.dumps(entry)
        self._publish(path, f"{_digest(path.name + text)}\n{text}".encode())

    def _publish(self, path: Path, content: bytes | Path) -> None:
        """A cache that cannot be written is no reason to fail a case."""
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                link_or_copy(content, partial)
            else:
                partial.write_bytes(content)
            partial.replace(path)
        with suppress(OSError):
            partial.unlink()
