"""Reading, printing and joining MLIR files with IREE's bindings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from iree.compiler import ir

from harness.core.files import link_or_copy

# A worker's compiler flags elide large constants in whatever is printed, unless the printer says otherwise.
NOTHING_ELIDED = {"large_elements_limit": 2**62, "large_resource_limit": 2**62}
_MAX_AS_TEXT = 4 << 20
_BATCH_SYMBOL = re.compile(r"\bcase(\d+)__")
_LOG_PART = re.compile(r"IR Dump After|\berror: ")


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
    return str(module.operation.get_asm(enable_debug_info=True, **NOTHING_ELIDED))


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


def batch_symbol(position: int, name: str) -> str:
    return f"case{position}__{name}"


def positions_blamed(log: str) -> list[int]:
    """The members of a batch that an error or an IR dump is about alone. Outer passes dump them all."""
    named = [set(_BATCH_SYMBOL.findall(part)) for part in _LOG_PART.split(log)]
    return sorted({int(position) for part in named if len(part) == 1 for position in part})


def positions_holding(path: Path, op_name: str) -> list[int]:
    """The members of a batch, in bytecode, that have an op of this name."""
    if op_name.encode() not in path.read_bytes():
        return []
    texts = (str(op) for op in parse(path).body)
    return sorted({int(n) for text in texts if op_name in text for n in _BATCH_SYMBOL.findall(text)[:1]})


def join(paths: Sequence[Path], out: Path) -> None:
    """Writes one module with the contents of all, each symbol renamed by `batch_symbol`."""
    context = new_context()
    joined = ir.Module.create(ir.Location.unknown(context))
    settings = None
    for position, path in enumerate(paths):
        module = parse(path, context)
        attributes = module.operation.attributes
        own = {name: attributes[name] for name in attributes if name != "sym_name"}
        if settings not in (None, own):
            raise ValueError("modules with different attributes cannot be joined")
        settings = own
        members = list(module.body)
        for op in members:
            if "sym_name" in op.attributes:
                name = op.attributes["sym_name"].value
                for user in members:
                    ir.SymbolTable.replace_all_symbol_uses(name, batch_symbol(position, name), user)
                ir.SymbolTable.set_symbol_name(op, batch_symbol(position, name))
        for op in members:
            op.operation.clone(ip=ir.InsertionPoint(joined.body))
    for name, value in (settings or {}).items():
        joined.operation.attributes[name] = value
    write_bytecode(joined.operation, out)
