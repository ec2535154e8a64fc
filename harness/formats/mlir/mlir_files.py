"""Reading and printing MLIR files with IREE's bindings."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from iree.compiler import ir

from harness.core.files import link_or_copy

# A worker's compiler flags elide large constants in whatever is printed, unless the printer says otherwise.
NOTHING_ELIDED = {"large_elements_limit": 2**62, "large_resource_limit": 2**62}
_MAX_AS_TEXT = 4 << 20

# The bindings search the disk for a dialect's module at each of its ops and types, until there is one.
if not find_spec(_TORCH := "iree.compiler.dialects.torch"):
    sys.modules[_TORCH] = ModuleType(_TORCH)


def new_context(*dialects: str) -> ir.Context:
    """Parsing loads dialects as it meets them. Loading them all takes longer than importing a small case."""
    context = ir.Context(load_on_create_dialects=dialects)
    context.enable_multithreading(False)
    return context


def write_bytecode(operation: Any, path: Path) -> None:
    with path.open("wb") as file:
        operation.write_bytecode(file)


def parse(path: Path, context: ir.Context | None = None) -> ir.Module:
    return ir.Module.parse(path.read_bytes(), context or new_context())


def as_text(path: Path) -> str:
    """With locations, so that a compiler's errors name the model's nodes."""
    module = parse(path)
    text = str(module.operation.get_asm(enable_debug_info=True, **NOTHING_ELIDED))
    # Older releases of IREE, such as 3.8, write a module that cannot be loaded if a location's name is empty.
    return text.replace('loc("")', "loc(unknown)")


def portable_copy(source: Path, folder: Path) -> Path:
    """The module as a file in `folder`: text, unless its weights make that too large."""
    if source.suffix == ".mlirbc" and source.stat().st_size <= _MAX_AS_TEXT:
        copy = folder / f"{source.stem}.mlir"
        copy.write_text(as_text(source), encoding="utf-8")
        return copy
    copy = folder / source.name
    if copy != source:
        link_or_copy(source, copy)
    return copy


def entry_point(module: Any) -> tuple[str, tuple[str, ...]]:
    """The name and result types of `main`, or else of the first public function."""
    public = {
        op.attributes["sym_name"].value: op.attributes["function_type"].value
        for op in module.regions[0].blocks[0]
        if "function_type" in op.attributes and not _is_private(op)
    }
    if not public:
        return "", ()
    name = "main" if "main" in public else next(iter(public))
    return name, tuple(str(result) for result in public[name].results)


def _is_private(op: Any) -> bool:
    return "sym_visibility" in op.attributes and op.attributes["sym_visibility"].value != "public"
