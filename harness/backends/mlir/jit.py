"""MLIR's ExecutionEngine, from the torch-mlir wheel, as a target: plain loops and no IREE."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from harness.backends.mlir.base import FlatFunction, Module, Target
from harness.backends.mlir.diagnostics import compile_failure
from harness.core.backend import Binary
from harness.core.failure import Failure
from harness.core.results import Outcome, Stage
from harness.core.text import generalise, shorten
from harness.formats.mlir import mlir_files, to_llvm
from harness.formats.mlir.convention import ValueType, value_type
from harness.formats.mlir.execution_engine import LoopFunction

_OPTIMISE_FROM_BYTES = 1 << 20  # for a small case, LLVM's optimiser takes longer than the loops do


class JitTarget(Target):
    def compile(self, module: Module, out: Path) -> Binary:
        source = _text_of(module.path)
        try:
            steps = _passes_for_any(source) if module.as_given else to_llvm.PASSES
            lowered = to_llvm.lowered(lambda: to_llvm.parse(source), steps)
        except to_llvm.NotLowered as error:
            step, said = error.args
            if not step:
                raise Failure(generalise(said), said, Outcome.UNSUPPORTED) from None
            raise compile_failure(said).in_pass(step) from None
        if name := to_llvm.unconverted_op(lowered):
            raise Failure(
                f"no conversion to LLVM for {name}", f"no pass converts '{name}' to the LLVM dialect"
            )
        mlir_files.write_bytecode(lowered.operation, out)
        return Binary(out, module.entry)

    def load(self, binary: Binary, module: Module) -> FlatFunction:
        results, bytecode = [_readable(text) for text in module.result_types], binary.path.read_bytes()
        try:
            return LoopFunction(bytecode, binary.entry, results, len(bytecode) > _OPTIMISE_FROM_BYTES)
        except RuntimeError as error:
            raise Failure(generalise(str(error)), shorten(str(error)), stage=Stage.COMPILE) from None

    def dump_ir(self, source: Path, dump: Path) -> None:
        with dump.open("w", encoding="utf-8") as file, suppress(to_llvm.NotLowered):
            _dump(_text_of(source), file)


def _dump(source: bytes, file: TextIO) -> None:
    to_llvm.run_passes(to_llvm.parse(source), _passes_for_any(source), file)


def _passes_for_any(source: bytes) -> Sequence[str]:
    return [*to_llvm.passes_to_linalg(to_llvm.parse(source)), *to_llvm.passes_from_linalg(checked=False)]


def _text_of(path: Path) -> bytes:
    """A module as text, since the torch-mlir wheel has another MLIR and cannot read IREE's bytecode."""
    return mlir_files.as_text(path).encode() if path.suffix == ".mlirbc" else path.read_bytes()


def _readable(text: str) -> ValueType:
    if (result := value_type(text)) is None:
        message = f"cannot read a result of type {text}"
        raise Failure("result is no readable tensor", message, Outcome.UNSUPPORTED)
    return result
