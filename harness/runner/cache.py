"""Compiled modules and compile errors on disk, by the compiler's input and by all else that decides them.

An entry is a small JSON file that names a module, which the cases of one batch share.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from harness.core.backend import Backend, Binary
from harness.core.failure import Failure
from harness.core.files import file_digest
from harness.core.store import Store

FORMAT_VERSION = 1


def run_store(limit: int) -> Store:
    """Where compiled modules are kept, and the exports that cases ask to have kept."""
    return Store(f"compiled-{FORMAT_VERSION}", limit)


class CompileCache:
    def __init__(self, store: Store, backend: Backend) -> None:
        self._store, self._backend = store, backend

    def key(self, source: Path) -> str:
        text = f"{file_digest(source)}\n{self._backend.identity()}"
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()

    def get(self, key: str, into: Path, *, shared: bool) -> Binary | Failure | None:
        """The cached module or error of a case compiled alone or, with `shared`, in a batch.

        The module is put in the folder `into`.
        """
        if (content := self._store.read(_entry_name(key, shared))) is None:
            return None
        entry = json.loads(content)
        if "module" not in entry:
            return self._backend.failure_from(entry["diagnostics"])
        module = self._store.fetch_file(entry["module"] + entry.get("suffix", ".vmfb"), into)
        return Binary(module, entry["entry"], shared) if module else None

    def put(self, binaries: Mapping[str, Binary]) -> None:
        """Stores one module under the keys of the cases in it."""
        if stored := self._store.put_file(next(iter(binaries.values())).path):
            for key, binary in binaries.items():
                entry = {"module": Path(stored).stem, "suffix": Path(stored).suffix, "entry": binary.entry}
                self._store.write(_entry_name(key, binary.shared), json.dumps(entry).encode())

    def put_failure(self, key: str, failure: Failure) -> None:
        """Caches a compile error. Crashes and a lack of memory are not cached, as they may not recur."""
        if failure.diagnostics:
            self._store.write(
                _entry_name(key, False), json.dumps({"diagnostics": failure.diagnostics}).encode()
            )


def _entry_name(key: str, shared: bool) -> str:
    return f"{key}.{'batch' if shared else 'alone'}"
