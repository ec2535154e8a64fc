"""The disk store for whatever can be made again: compiled modules, exports, listings and downloads.

Each entry appears by a rename, and all but folders carry a checksum. So runs can share a store without
locks, and a damaged or evicted entry is only a miss.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from harness.core.errors import UsageError
from harness.core.files import file_digest, link_or_copy

_LARGEST_SHARE = 0.25  # of the limit: one model must not push out everything else
_AFTER_TRIM = 0.8


def cache_dir() -> Path:
    """`HARNESS_CACHE_DIR`, else the platform's cache folder for this user. It may not exist yet."""
    chosen = os.environ.get("HARNESS_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("harness", False)


class Store:
    """A folder in the cache. Its name holds the version of its format. Keys are file names."""

    def __init__(self, name: str, limit: float = float("inf")) -> None:
        self.folder, self._limit, self._written = cache_dir() / name, limit, 0

    def read(self, key: str) -> bytes | None:
        with suppress(OSError), (self.folder / key).open("rb") as file:
            checksum, content = file.readline(), file.read()
            if checksum == _checksum_line(key, content):
                with suppress(OSError):
                    os.utime(self.folder / key)
                return content
        return None

    def write(self, key: str, content: bytes) -> None:
        self._publish(
            key, len(content), lambda path: path.write_bytes(_checksum_line(key, content) + content)
        )

    def put_file(self, path: Path) -> str | None:
        """Stores a file under its checksum, and gives that key. None if it is too large to keep."""
        size = path.stat().st_size
        if size > self._limit * _LARGEST_SHARE:
            return None
        key = file_digest(path) + path.suffix
        self._publish(key, size, lambda partial: link_or_copy(path, partial))
        return key

    def fetch_file(self, key: str, into: Path) -> Path | None:
        """Copies a stored file into the folder `into`, where eviction cannot reach it. None on a miss."""
        stored, own = self.folder / key, into / key
        with suppress(OSError):
            if not own.exists():
                link_or_copy(stored, own)
                if file_digest(own) + own.suffix != key:
                    own.unlink()
                    stored.unlink()
                os.utime(stored)
            return own
        return None

    def folder_made_by(self, key: str, fill: Callable[[Path], None]) -> Path:
        """An entry that is a folder, filled on first use. Raises OSError."""
        folder = self.folder / key
        if not folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                (partial := Path(scratch, "files")).mkdir()
                fill(partial)
                try:
                    partial.rename(folder)
                except OSError:
                    if not folder.is_dir():  # else another process was quicker
                        raise
        return folder

    def written_by(self, keys: Sequence[str], module: str, what: str) -> list[bytes]:
        """Entries that `python -m module KEY...` writes, for those that are not there yet.

        A new process has known random and hash state, and keeps heavy packages out of this one. Parallel
        callers wait for one such process. Raises UsageError, which says that `what` failed.
        """
        found = [self.read(key) for key in keys]
        if None in found:
            from filelock import FileLock

            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with FileLock(self.folder / "lock"):
                    if absent := [key for key in keys if self.read(key) is None]:
                        _run_module(module, absent, what)
            except OSError as error:
                raise self._unwritable(error.strerror) from None
            found = [self.read(key) for key in keys]
        if None in found:
            raise self._unwritable("the disk is full or read-only")
        return [content for content in found if content is not None]

    def trim(self) -> None:
        """Removes the files used longest ago, if the store is over its limit."""
        self._written, files = 0, []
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

    def _publish(self, key: str, size: int, write: Callable[[Path], object]) -> None:
        """Writes an entry and renames it into place. Errors are ignored, since the store is only a cache."""
        if size > self._limit * _LARGEST_SHARE:
            return
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            write(partial)
            partial.replace(self.folder / key)
        with suppress(OSError):
            partial.unlink()
        self._written += size
        if self._written > self._limit * (1 - _AFTER_TRIM) / 4:
            self.trim()

    def _unwritable(self, cause: object) -> UsageError:
        return UsageError(f"{self.folder}: {cause}; set HARNESS_CACHE_DIR to a folder that can be written")


def _checksum_line(key: str, content: bytes) -> bytes:
    digest = hashlib.sha256(os.fsencode(key))
    digest.update(content)
    return digest.hexdigest().encode() + b"\n"


def _run_module(module: str, arguments: Sequence[str], what: str) -> None:
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", module, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise UsageError(f"{what} failed: {cause}")


_run_store: ContextVar[Store | None] = ContextVar("store", default=None)


@contextmanager
def keeping_in(store: Store | None) -> Iterator[None]:
    """Names the store that `reused` uses. It is None in a run with no cache."""
    token = _run_store.set(store)
    try:
        yield
    finally:
        _run_store.reset(token)


def reused(key: Callable[[], str], make: Callable[[], bytes]) -> bytes:
    """Returns `make()`, cached in the run's store. `key` gives a hex digest of all that `make` depends on."""
    if (store := _run_store.get()) is None:
        return make()
    name = f"{key()}.export"
    if (content := store.read(name)) is None:
        store.write(name, content := make())
    return content
