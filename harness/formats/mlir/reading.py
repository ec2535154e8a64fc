"""From a file, as people save and paste them, to the text of a valid module."""

from __future__ import annotations

import itertools
import re
from functools import lru_cache
from pathlib import Path

from iree.compiler import ir

from harness.core.errors import LoadError
from harness.core.files import decode_text
from harness.formats.mlir.editing import Op, editing_context, parse_text, printed
from harness.formats.mlir.mlir_files import new_context
from harness.formats.onnx.reading import read_bytes
from harness.formats.onnx.values import LFS_MESSAGE, LFS_POINTER

_BYTECODE = b"ML\xefR"
_FENCE = re.compile(r"(?m)^[ \t]*```+(.*)$")
_NO_BRACKETS = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//.*|->|<=|[^][(){}<>"/-]+|["/-]')
_MOST_NESTED = 500  # MLIR's parser has no limit of its own, and overflows the stack
_SMALL_TEXT, _MODULES_IN_CONTEXT = 1 << 16, 256  # a context keeps every constant that it has seen
_small_modules = itertools.count()


def read_data(path: Path) -> bytes:
    raw = read_bytes(path)
    if raw.startswith(LFS_POINTER):
        raise LoadError(f"{path}: {LFS_MESSAGE}")
    return raw


def read_source(path: Path) -> str:
    """The text of an MLIR file. Bytecode is converted to text."""
    raw = read_data(path)
    try:
        if raw.startswith(_BYTECODE):
            return printed(ir.Module.parse(raw, new_context()).operation, enable_debug_info=True)
        text = _unfenced(decode_text(raw))
    except ir.MLIRError as error:
        raise LoadError(f"{path}: this MLIR bytecode cannot be read: {first_diagnostic(error)}") from None
    except UnicodeDecodeError:
        raise LoadError(f"{path}: is not MLIR text in UTF-8, nor MLIR bytecode") from None
    steps = (1 if bracket in "([{<" else -1 for bracket in _NO_BRACKETS.sub("", text))
    if max(itertools.accumulate(steps), default=0) > _MOST_NESTED:
        raise LoadError(f"{path}: its brackets are nested over {_MOST_NESTED} deep, which is the limit")
    return text


def _unfenced(text: str) -> str:
    """The blocks of a Markdown paste that hold a function. Blank lines keep the line numbers."""
    parts = _FENCE.split(text)[::2]
    kept = [i for i in range(1, len(parts), 2) if re.search(r"\b(?:func|util)\.func\b", parts[i])]
    kept += [i for i in range(1, len(parts), 2) if parts[i].lstrip().startswith(("{-#", "#map"))]
    return "".join(part if i in kept or not kept else "\n" * part.count("\n") for i, part in enumerate(parts))


def checked_module(text: str, where: object) -> Op | None:
    """Parses and verifies a module.

    None if it has a dialect that the installed bindings lack, and a config's own compiler may have.
    """
    try:
        module = parse_text(text, _context_for(text))
    except ir.MLIRError as error:
        if '"onnx.' not in text and is_foreign(error):
            return None
        raise LoadError(f"{where}: not valid MLIR: {first_diagnostic(error)}") from None
    if not len(module.regions[0].blocks[0].operations):
        raise LoadError(f"{where}: the file is empty: it holds no MLIR operations")
    return module


def _context_for(text: str) -> ir.Context:
    """Small modules share one, which takes longer to make than they do to parse.

    Not those with resources, since a context renames a resource whose name it has already.
    """
    if len(text) > _SMALL_TEXT or "resource" in text:
        return editing_context()
    return _shared_context(next(_small_modules) // _MODULES_IN_CONTEXT)


@lru_cache(maxsize=1)
def _shared_context(number: int) -> ir.Context:
    return editing_context()


def is_foreign(error: ir.MLIRError) -> bool:
    return bool(re.search(r"unregistered dialect|Dialect `.*' not found", str(error)))


def first_diagnostic(error: ir.MLIRError) -> str:
    if not error.error_diagnostics:
        return str(error)
    diagnostic = error.error_diagnostics[0]
    line = re.search(r":([1-9]\d*):\d+", str(diagnostic.location))
    return f"line {line[1]}: {diagnostic.message}" if line else str(diagnostic.message)
