"""Writing files so that a reader never sees half of one, and a full or read-only disk gives a clear error."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.core.errors import UsageError


@contextmanager
def reporting_os_errors(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot {action} {path}: {error.strerror or error}") from None


def encodable(text: str) -> str:
    """Escapes the lone surrogates that stand for the bytes of a file name that is not UTF-8."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def write_atomically(path: Path, text: str) -> None:
    """Replaces `path`, or the file it links to, with UTF-8 text. Makes its folder if need be."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    with reporting_os_errors(path, "write"):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(text.encode("utf-8", "backslashreplace"))
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def link_or_copy(source: Path, copy: Path) -> None:
    """A hard link where the file system allows one, since modules can hold gigabytes of weights."""
    try:
        os.link(source, copy)
    except OSError:
        shutil.copyfile(source, copy)
