"""An on-disk cache of the cases that onnx builds in code, which takes seconds.

It is an SQLite file for each onnx and numpy version. SQLite's lock lets one of many parallel processes build
it while the others wait, on every platform, and an interrupted build leaves nothing behind.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import os
import sqlite3
import struct
import subprocess
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.core.errors import UsageError
from harness.core.store import cache_dir

FORMAT_VERSION = 1
_LOCK_WAIT_SECONDS = 600
T = TypeVar("T")


@dataclass(frozen=True)
class Record:
    rtol: float
    atol: float
    model: bytes
    values: list[bytes]  # each data set's serialised inputs, then its outputs

    def pack(self) -> bytes:
        parts = (struct.pack("<Q", len(part)) + part for part in (self.model, *self.values))
        # zlib is there for its checksum too: a damaged entry must never pass for expected outputs.
        return zlib.compress(struct.pack("<dd", self.rtol, self.atol) + b"".join(parts), 1)

    @classmethod
    def unpack(cls, blob: bytes) -> Record:
        raw, parts, position = zlib.decompress(blob), [], 16
        while position < len(raw):
            (size,) = struct.unpack_from("<Q", raw, position)
            parts.append(raw[position + 8 : position + 8 + size])
            position += 8 + size
        rtol, atol = struct.unpack_from("<dd", raw)
        return cls(rtol, atol, parts[0], parts[1:])


def names(group: str) -> list[str]:
    query = "SELECT name FROM cases WHERE kind = ? ORDER BY name"
    return _read(lambda store: [name for (name,) in store.execute(query, (group,))])


def record(group: str, name: str) -> Record:
    query = "SELECT record FROM cases WHERE kind = ? AND name = ?"
    return _read(lambda store: Record.unpack(store.execute(query, (group, name)).fetchone()[0]))


def is_built(store: sqlite3.Connection) -> bool:
    return store.execute("SELECT 1 FROM sqlite_master WHERE name = 'cases'").fetchone() is not None


def connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None))


@functools.cache
def _file_name() -> str:
    onnx, numpy = (importlib.metadata.version(package) for package in ("onnx", "numpy"))
    return f"onnx-{onnx}-numpy-{numpy}-v{FORMAT_VERSION}.sqlite"


def _read(query: Callable[[sqlite3.Connection], T]) -> T:
    path = cache_dir() / "onnx-cases" / _file_name()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            return _query_built(path, query)
        except (sqlite3.DatabaseError, zlib.error):
            path.unlink(missing_ok=True)
            return _query_built(path, query)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"{path}: {error}; set HARNESS_CACHE_DIR to a folder that can be written") from None


def _query_built(path: Path, query: Callable[[sqlite3.Connection], T]) -> T:
    with connect(path) as store:
        if is_built(store):
            return query(store)
    _build(path)
    with connect(path) as store:
        return query(store)


def _build(path: Path) -> None:
    """In a new process, since onnx builds its cases on import, from global random and hash state."""
    command = [sys.executable, "-P", "-m", "harness.cases.onnx.node_builder", str(path)]
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise UsageError(f"the onnx package could not build its test cases: {cause}")
