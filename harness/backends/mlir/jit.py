"""MLIR's ExecutionEngine, from the torch-mlir wheel, as a target: plain loops and no IREE."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from torch_mlir import ir
from torch_mlir._mlir_libs import _torchMlir  # noqa: F401 (registers the refback and tm-tensor passes)
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager

from harness.backends.mlir.base import FlatFunction, Module, Target
from harness.backends.mlir.diagnostics import compile_failure
from harness.core.backend import Binary
from harness.core.dtypes import dtype_of
from harness.core.failure import Failure
from harness.core.results import Outcome, Stage
from harness.core.text import generalise, shorten
from harness.formats.mlir import mlir_files

_OPTIMISE_FROM_BYTES = 1 << 20  # for a small case, LLVM's optimiser takes longer than the loops do
_PASSES = (
    "convert-elementwise-to-linalg",
    "func.func(refback-generalize-tensor-pad,refback-generalize-tensor-concat)",
    "func.func(tm-tensor-bufferize)",
    "refback-mlprogram-bufferize",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops copy-before-write"
    " function-boundary-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref",
    "func.func(tm-tensor-to-loops,refback-munge-memref-copy,convert-linalg-to-loops)",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-complex-to-standard",
    "arith-expand{include-bf16 include-f8e8m0 include-f4e2m1}",
    "convert-math-to-funcs",
    "convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm",
    "convert-complex-to-llvm",
    "finalize-memref-to-llvm",
    "convert-arith-to-llvm",
    "convert-func-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)


class JitTarget(Target):
    def compile(self, module: Module, out: Path) -> Binary:
        source = _text_of(module.path)
        try:
            parsed = _to_llvm(source, [",".join(_PASSES)])
        except Failure:  # again, a pass at a time, to learn which one it was
            parsed = _to_llvm(source, _PASSES)
        _check_only_llvm(parsed)
        mlir_files.write_bytecode(parsed.operation, out)
        return Binary(out, module.entry)

    def load(self, binary: Binary, module: Module) -> FlatFunction:
        results = [_result_layout(text) for text in module.result_types]
        has_weights = binary.path.stat().st_size > _OPTIMISE_FROM_BYTES
        try:
            engine = ExecutionEngine(_parse(binary.path.read_bytes()), opt_level=2 if has_weights else 0)
            engine.lookup(binary.entry)
        except RuntimeError as error:
            raise Failure(generalise(str(error)), shorten(str(error)), stage=Stage.COMPILE) from None

        def call(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
            # Copies, since bufferization lets a function write to its arguments.
            arrays = [np.array(array, order="C") for array in inputs]
            returned = (ctypes.c_int64 * sum(_descriptor_length(rank) for rank, _ in results))()
            descriptors = [*([returned] if results else []), *map(_descriptor, arrays)]
            engine.invoke(binary.entry, *(ctypes.pointer(ctypes.pointer(d)) for d in descriptors))
            words = iter(returned)
            return [_read([next(words) for _ in range(_descriptor_length(r))], t) for r, t in results]

        return call

    def dump_ir(self, source: Path, dump: Path) -> None:
        with dump.open("w", encoding="utf-8") as file, suppress(Failure):
            _to_llvm(_text_of(source), _PASSES, file)


def _text_of(path: Path) -> bytes:
    """The two wheels are built from different revisions of MLIR, and this one cannot read IREE's bytecode."""
    return mlir_files.as_text(path).encode() if path.suffix == ".mlirbc" else path.read_bytes()


def _parse(source: bytes) -> Any:
    context = ir.Context(load_on_create_dialects=())
    context.enable_multithreading(False)
    if b"tm_tensor" in source:  # only a pass that needs this dialect can register it
        loader = PassManager.parse("builtin.module(func.func(convert-torch-to-tmtensor))", context)
        loader.run(ir.Module.parse("", context).operation)
    return ir.Module.parse(source, context)


def _to_llvm(source: bytes, steps: Sequence[str], dump: TextIO | None = None) -> Any:
    step = "parse"
    try:
        module = _parse(source)
        for op in module.body:
            if op.operation.name == "func.func":
                op.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get(module.context)
        for step in steps:
            passes = PassManager.parse(f"builtin.module({step})", module.context)
            passes.enable_verifier(False)
            passes.run(module.operation)
            if dump:
                text = module.operation.get_asm(large_elements_limit=16, large_resource_limit=64)
                print(f"// -----// IR Dump After {step} //----- //\n{text}", file=dump, flush=True)
            module.operation.verify()
    except ir.MLIRError as error:
        raise compile_failure(str(error)).in_pass(step.partition("{")[0]) from None
    return module


def _check_only_llvm(module: Any) -> None:
    """The conversions leave alone what they do not know, and the engine would not say what that was."""
    left: list[str] = []

    def visit(op: Any) -> Any:
        if not op.name.startswith(("llvm.", "builtin.module")):
            left.append(op.name)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    if left:
        name = next((name for name in left if not name.startswith("builtin.")), left[0])
        raise Failure(f"no conversion to LLVM for {name}", f"no pass converts '{name}' to the LLVM dialect")


def _result_layout(tensor_type: str) -> tuple[int, np.dtype]:
    dtype = dtype_of(tensor_type)
    if dtype is None:
        message = f"cannot read a result of type {tensor_type}"
        raise Failure("result is no readable tensor", message, Outcome.UNSUPPORTED)
    return tensor_type.replace("complex", "").count("x"), dtype


def _descriptor_length(rank: int) -> int:
    """A memref descriptor is two pointers, an offset, the sizes and the strides: all 64-bit words."""
    return 3 + 2 * rank


def _descriptor(array: np.ndarray) -> Any:
    strides = [stride // array.itemsize for stride in array.strides]
    words = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(words))(*words)


def _read(words: list[int], dtype: np.dtype) -> np.ndarray:
    rank = (len(words) - 3) // 2
    start, shape, strides = words[1] + words[2] * dtype.itemsize, words[3 : 3 + rank], words[3 + rank :]
    if 0 in shape:
        return np.empty(shape, dtype)
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(start)
    byte_strides = [stride * dtype.itemsize for stride in strides]
    array = np.ndarray(shape, dtype, memoryview(memory), strides=byte_strides).copy()
    # LLVM leaves the upper bits of a stored i1 unspecified.
    return np.asarray(array.view(np.uint8) & 1 != 0) if dtype == np.bool_ else array
