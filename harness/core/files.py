"""Reading text, and writing files whole. A missing file or a full disk gives a clear error."""

from __future__ import annotations

import hashlib
import io
import json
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


def decode_text(raw: bytes) -> str:
    """The one place where bytes become text: UTF-8, UTF-16 or UTF-32, with any line ending."""
    return io.TextIOWrapper(io.BytesIO(raw), encoding=json.detect_encoding(raw)).read()


def read_text(path: Path, error_type: type[Exception] = UsageError) -> str:
    try:
        return decode_text(Path(path).read_bytes())
    except OSError as error:
        raise error_type(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise error_type(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encodable(text: str) -> str:
    """Escapes the lone surrogates that stand for the bytes of a file name that is not UTF-8."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def write_atomically(path: Path, text: str) -> None:
    """Replaces `path`, or the file it links to, with UTF-8 text. Makes its folder if need be."""
    target, content = path.resolve(), text.encode("utf-8", "backslashreplace")
    partial = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    with reporting_os_errors(path, "write"):
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            target.write_bytes(content)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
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
