"""Joining the modules of several cases into one, and finding the case that an error in it is about."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from iree.compiler import ir

from harness.backends.mlir.base import Module
from harness.formats.mlir.mlir_files import new_context, parse, write_bytecode

_BATCH_SYMBOL = re.compile(r"\bcase(\d+)__")
_FILE_WITH_ERROR = re.compile(r"^(.+?):\d+:\d+: error: ", re.MULTILINE)
_LOG_PART = re.compile(r"IR Dump After|\berror: ")


def batch_symbol(position: int, name: str) -> str:
    return f"case{position}__{name}"


def positions_blamed(log: str, paths: Sequence[Path]) -> list[int]:
    """The positions in a batch that the compiler's log blames.

    An error or IR dump that names several members blames none, since outer passes dump them all.
    """
    named = [set(_BATCH_SYMBOL.findall(part)) for part in _LOG_PART.split(log)]
    files = set(_FILE_WITH_ERROR.findall(log))
    located = {position for position, path in enumerate(paths) if str(path) in files}
    return sorted(located | {int(position) for part in named if len(part) == 1 for position in part})


def positions_holding(path: Path, op_name: str) -> list[int]:
    """The members of a batch, in bytecode, that have an op of this name."""
    if op_name.encode() not in path.read_bytes():
        return []
    texts = (str(op) for op in parse(path).body)
    return sorted({int(n) for text in texts if op_name in text for n in _BATCH_SYMBOL.findall(text)[:1]})


def first_alike(modules: Sequence[Module]) -> list[int]:
    """For each module, the position of the first that differs from it in its entry's name at most."""
    first: dict[bytes, int] = {}
    places = []
    for position, module in enumerate(modules):
        content, entry = module.path.read_bytes(), module.entry.encode()
        if module.path.suffix == ".mlir" and b"@" + entry + b"(" in content:
            content = content.replace(b"@" + entry + b"(", b"@(")
        else:
            content += b"@" + entry
        places.append(first.setdefault(content, position))
    return places


def join(paths: Sequence[Path], out: Path) -> None:
    """Writes one module with the contents of all, each symbol renamed by `batch_symbol`."""
    context = new_context()
    joined = ir.Module.create(ir.Location.unknown(context))
    settings = None
    for position, path in enumerate(paths):
        module = ir.Module.parseFile(str(path), context)  # which gives text its file as the location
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
