"""Which function of a module is called, and what it takes and gives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from harness.core.errors import LoadError
from harness.core.schema import suggest
from harness.formats.mlir.convention import PlainTensors
from harness.formats.mlir.editing import Op, body, functions, ops_in, producer, users
from harness.formats.mlir.mlir_files import new_context

_HEADER = re.compile(r"(?m)^[^/\n]*?\b(?:func|util)\.func\s+(?:public\s+)?@(\"[^\"]*\"|[\w$.-]+)\s*(?=\()")


@dataclass(frozen=True)
class Signature:
    entry: str
    arguments: tuple[str, ...]  # types, as MLIR prints them
    results: tuple[str, ...]

    @property
    def convention(self) -> PlainTensors:
        return PlainTensors(self.results, self.arguments)


def entry_names(module: Op) -> list[str]:
    """The public functions. IREE's `$async` twin of one is no choice of its own."""
    hidden = {name for name, op in functions(module).items() if _visibility(op) != "public"}
    return [name for name in functions(module) if name not in hidden and not name.endswith("$async")]


def choose_entry(module: Op, wanted: str, where: object) -> str:
    """The function to call. Raises LoadError unless it is clear which one is meant."""
    names = entry_names(module)
    listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
    if not names:
        raise LoadError(f"{where}: has no entry function: a public func.func or util.func with a body")
    if wanted and wanted not in names:
        hint = suggest(wanted, names) or f"; it has {listed}"
        raise LoadError(f"{where}: has no public function '{wanted}'{hint}")
    if not wanted and len(names) > 1 and "main" not in names:
        raise LoadError(f"{where}: has several entry functions ({listed}); choose one with --entry NAME")
    return wanted or ("main" if "main" in names else names[0])


def signature_of(module: Op, entry: str = "") -> Signature:
    """With no `entry`, of `main` or else the first public function. Empty if there is none."""
    names = entry_names(module)
    entry = entry or ("main" if "main" in names else next(iter(names), ""))
    if entry not in names:
        return Signature(entry, (), ())
    function = functions(module)[entry]
    declared, block = function.attributes["function_type"].value, body(function)
    results, last = [str(result) for result in declared.results], ops_in(block)[-1]
    if last.name.endswith(".return"):
        results = [_exported(value) for value in last.operands]
    return Signature(entry, tuple(map(_imported, block.arguments)), tuple(results))


def _imported(argument: Any) -> str:
    """In IR that IREE has printed, a buffer view stands for the tensor that is imported from it."""
    imports = (op.result for op in users(argument) if op.name == "hal.tensor.import")
    return str(next(imports, argument).type if str(argument.type) == "!hal.buffer_view" else argument.type)


def _exported(value: Any) -> str:
    op = producer(value)
    return str(op.operands[0].type if op is not None and op.name == "hal.tensor.export" else value.type)


def _visibility(op: Op) -> str:
    return op.attributes["sym_visibility"].value if "sym_visibility" in op.attributes else "public"


def outline(text: str) -> Op:
    """For text in a dialect that the bindings lack: a module with at least its functions' headers."""
    context = new_context()
    context.allow_unregistered_dialects = True
    stubs = (f'func.func @{name}{rest} {{ "body.left_out"() : () -> () }}' for name, rest in _headers(text))
    for attempt in (text, "\n".join(stubs)):
        with suppress(ir.MLIRError):
            return ir.Module.parse(attempt, context).operation
    return ir.Module.parse("", context).operation


def argument_names(text: str, entry: str) -> list[str]:
    """The arguments' names in the text, which the bindings do not keep. Empty for the generic form."""
    header = next((rest for name, rest in _headers(text) if name.strip('"') == entry), "")
    return re.findall(r"%([\w$.-]+)\s*:", header)


def _headers(text: str) -> Iterator[tuple[str, str]]:
    """Each public function's name, and its arguments and results."""
    for match in _HEADER.finditer(text):
        depth = 0
        for token in re.compile(r"[(){]|\battributes\b").finditer(text, match.end()):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth and token[0] != ")":
                yield match[1], text[match.end() : token.start()]
                break
