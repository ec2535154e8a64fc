"""From upstream dialects to the LLVM dialect as plain loops, by the passes of the torch-mlir wheel."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TextIO

from torch_mlir import ir
from torch_mlir._mlir_libs import _torchMlir  # also registers the refback and tm-tensor passes
from torch_mlir.passmanager import PassManager

_TO_BUFFERS = (
    "convert-elementwise-to-linalg",
    "func.func(refback-generalize-tensor-pad,refback-generalize-tensor-concat)",
    "func.func(tm-tensor-bufferize)",
    "refback-mlprogram-bufferize",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops copy-before-write"
    " function-boundary-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref",
)
_LOOPS = "func.func(tm-tensor-to-loops,refback-munge-memref-copy,convert-linalg-to-loops)"
_MEMREFS = "finalize-memref-to-llvm"
PASSES = (
    *_TO_BUFFERS,
    _LOOPS,
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-complex-to-standard",
    "arith-expand{include-bf16 include-f8e8m0 include-f4e2m1}",
    "convert-math-to-funcs",
    "convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm",
    "convert-complex-to-llvm",
    _MEMREFS,
    "convert-arith-to-llvm",
    "convert-func-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)
_FROM_TORCH = "torch-backend-to-linalg-on-tensors-backend-pipeline"
# By an op's dialect. IREE is built from the same conversions.
TO_LINALG = {
    "torch": ("torchdynamo-export-to-torch-backend-pipeline", _FROM_TORCH),
    "stablehlo": (
        "func.func(stablehlo-legalize-deprecated-ops)",
        "stablehlo-legalize-to-linalg",
        "stablehlo-convert-to-signless",
        "convert-shape-to-std",
    ),
    "tosa": (
        "func.func(tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-tensor)",
        "func.func(tosa-to-arith{include-apply-rescale})",
        "cse",
    ),
}
# What our own lowering has no need of, by the pass that it comes before.
_FOR_ANY_MLIR = {
    "expand-strided-metadata": ("convert-vector-to-scf",),
    "convert-complex-to-standard": ("convert-vector-to-llvm",),
    "arith-expand{include-bf16 include-f8e8m0 include-f4e2m1}": (
        "math-extend-to-supported-types{target-type=f32}",
        "arith-emulate-unsupported-floats{source-types=bf16 target-type=f32}",
    ),
    "convert-arith-to-llvm": ("convert-index-to-llvm",),
}
_LOADED_BY = {b"tm_tensor": "tmtensor", b"stablehlo.": "stablehlo", b"torch_c.": "linalg"}
_LIBM = re.compile(
    r"(?:a?(?:sin|cos|tan)h?|atan2|exp(?:2|m1)?|log(?:2|10|1p)?|pow|sqrt|cbrt|erfc?|[lt]gamma|fmod|hypot)f?"
)


class NotLowered(Exception):
    """Its arguments are the step that failed, if it was a step, and what was said."""


def parse(source: bytes) -> Any:
    context = ir.Context(load_on_create_dialects=())
    context.enable_multithreading(False)
    for dialect, target in _LOADED_BY.items():
        if dialect in source:  # only a pass that needs such a dialect can register it
            loader = PassManager.parse(f"builtin.module(func.func(convert-torch-to-{target}))", context)
            loader.run(ir.Module.parse("", context).operation)
    if b"!torch." in source:
        _torchMlir.register_dialect(context)
    try:
        return ir.Module.parse(source, context)
    except ir.MLIRError as error:
        raise NotLowered("parse", str(error)) from None


def parse_any(texts: Sequence[str]) -> Any:
    """The first of several forms of one module that this revision of MLIR can read."""
    for text in texts[:-1]:
        with suppress(NotLowered):
            return parse(text.encode())
    return parse(texts[-1].encode())


def all_ops(module: Any) -> list[Any]:
    found: list[Any] = []
    module.operation.walk(lambda op: found.append(op) or ir.WalkResult.ADVANCE)  # type: ignore[func-returns-value]
    return found


def passes_to_linalg(module: Any) -> list[str]:
    """For MLIR that is not of our lowering. Refuses a module that could call anything but libm."""
    ops = all_ops(module)
    for op in ops:
        declared = op.name == "func.func" and not len(op.regions[0].blocks)
        if declared and not _LIBM.fullmatch(name := op.attributes["sym_name"].value):
            raise NotLowered("", f"the external function '{name}' is never called here")
        arithmetic = op.name.startswith("llvm.intr.") and not any("ptr" in str(x.type) for x in op.operands)
        if op.name.startswith(("llvm.", "ptr.", "func.call_indirect")) and not arithmetic:
            raise NotLowered("", f"'{op.name}' is never run here, as it could reach outside the module")
    dialects = {op.name.partition(".")[0] for op in ops}
    if any("!torch." in str(op.attributes["function_type"]) for op in ops if op.name == "func.func"):
        dialects.add("torch")
    steps = [step for dialect, own in TO_LINALG.items() if dialect in dialects for step in own]
    if any(op.name == "torch.operator" and op.attributes["name"].value.startswith("onnx.") for op in ops):
        steps[0] = "torch-onnx-to-torch-backend-pipeline"
    return steps


def passes_from_linalg(*, checked: bool) -> list[str]:
    """For any MLIR. `checked` adds bounds checks, and leaves allocation to the caller."""
    steps = [each for step in PASSES for each in (*_FOR_ANY_MLIR.get(step, ()), step)]
    if checked:
        steps.insert(steps.index(_LOOPS), "generate-runtime-verification{verbose-level=0}")
        steps[steps.index(_MEMREFS)] += "{use-generic-functions}"
    return steps


def run_passes(module: Any, steps: Sequence[str], dump: TextIO | None = None) -> None:
    for step in steps:
        for op in module.body:
            if op.operation.name == "func.func" and len(op.regions[0].blocks):
                op.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get(module.context)
        try:
            passes = PassManager.parse(f"builtin.module({step})", module.context)
            passes.enable_verifier(False)
            passes.run(module.operation)
            if dump:
                text = module.operation.get_asm(large_elements_limit=16, large_resource_limit=64)
                print(f"// -----// IR Dump After {step} //----- //\n{text}", file=dump, flush=True)
            module.operation.verify()
        except ir.MLIRError as error:
            raise NotLowered(step.partition("{")[0], str(error)) from None


def lowered(fresh: Callable[[], Any], steps: Sequence[str]) -> Any:
    """Runs the steps on a module that `fresh` gives."""
    try:
        run_passes(module := fresh(), [",".join(steps)])
    except NotLowered:  # again, a pass at a time, to learn which one it was
        run_passes(module := fresh(), steps)
    return module


def unconverted_op(module: Any) -> str:
    """The conversions leave alone what they do not know, and the engine would not say what that was."""
    left = [op.name for op in all_ops(module) if not op.name.startswith(("llvm.", "builtin.module"))]
    return next((name for name in left if not name.startswith("builtin.")), next(iter(left), ""))
