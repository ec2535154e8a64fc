"""From a model to an MLIR file, by the frontend that a config names."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from iree.compiler import ir

from harness import lowering
from harness.backends.iree.parameters import move_to_archive
from harness.backends.mlir.backend import MlirBackend
from harness.backends.mlir.base import Module
from harness.backends.mlir.diagnostics import compile_failure
from harness.core.case import Model
from harness.core.failure import Failure, Kind
from harness.core.results import Outcome, Stage
from harness.core.text import generalise, shorten
from harness.formats.mlir import mlir_files
from harness.formats.mlir.convention import PlainTensors
from harness.formats.mlir.editing import parse_text
from harness.formats.mlir.model import MlirModel
from harness.formats.mlir.reading import is_foreign
from harness.formats.mlir.signature import outline, signature_of
from harness.formats.onnx.model import OnnxModel
from harness.formats.torch.model import TorchModel


def import_model(model: Model, backend: MlirBackend, folder: Path) -> Module:
    """Writes the model's MLIR in `folder`. Raises Failure, or whatever an importer raises."""
    frontend = "torch-mlir" if backend.frontend.startswith("torch-mlir") else backend.frontend
    return _IMPORTERS[frontend][model.format](model, backend, folder / "module.mlirbc")


def _native(model: Model, backend: MlirBackend, path: Path) -> Module:
    lowered = _lower(model, backend.lowering_profile())
    size = sum(raw.nbytes for raw in lowered.weights.values())
    outside = backend.family() == "iree" and size >= max(backend.parameters_from << 20, 1)
    archives = (move_to_archive(lowered, path.with_name("weights.irpa")),) if outside else ()
    with path.open("wb") as file:
        lowered.write_bytecode(file)
    entry, result_types = mlir_files.entry_point(lowered.module.operation)
    return Module(path, entry, result_types, lowered.signature, parameters=archives)


def _lower(model: Model, profile: lowering.Profile) -> Any:
    try:
        return model.lower(profile)
    except lowering.Unsupported as error:
        first, ops = error.refusals[0], tuple(refusal.op for refusal in error.refusals)
        reason = generalise(first.reason, keep_quoted=False)
        details: dict[str, Any] = {"kind": Kind.NO_LOWERING, "op": first.op, "node": first.node, "ops": ops}
        failure = Failure(reason, shorten(str(error)), Outcome.UNSUPPORTED, Stage.IMPORT, **details)
        failure.needs_shapes = error.needs_shapes
        raise failure from error
    except lowering.InvalidModel as error:
        raise _about_node(error, Stage.IMPORT, Kind.INVALID_MODEL) from error
    except lowering.LoweringError as error:
        raise _about_node(error, Stage.LOWER, Kind.ERROR) from error


def _about_node(error: Any, stage: Stage, kind: Kind) -> Failure:
    reason = generalise(error.reason, keep_quoted=False)
    return Failure(reason, shorten(str(error)), stage=stage, kind=kind, op=error.op, node=error.node)


def _upstream_onnx(model: OnnxModel, backend: MlirBackend, path: Path) -> Module:
    if model.torch_onnx is not None:
        (text := path.with_suffix(".mlir")).write_text(model.torch_onnx, encoding="utf-8")
        entry, result_types = model.torch_onnx_entry or mlir_files.entry_point(
            mlir_files.parse(text).operation
        )
        return Module(text, entry, result_types, PlainTensors(result_types), foreign=True)
    from iree.compiler.extras import onnx_importer

    from harness.backends.mlir.upstream_onnx import import_onnx

    context = mlir_files.new_context("func", "torch")
    operation = import_onnx(model, onnx_importer, context, backend.opset_version)
    mlir_files.write_bytecode(operation, path)
    return _foreign(path, operation)


def _upstream_torch(model: TorchModel, backend: MlirBackend, path: Path) -> Module:
    from harness.backends.mlir.upstream_torch import import_torch

    path.write_bytes(import_torch(model.program))
    return _foreign(path, mlir_files.parse(path).operation)


def _torch_mlir(model: Model, backend: MlirBackend, path: Path) -> Module:
    from harness.backends.mlir.torch_mlir_frontend import convert

    operation, declared = convert(model, backend.frontend, backend.opset_version, path)
    # The two wheels are built from different revisions of MLIR, and TOSA's own syntax differs between them.
    generic = backend.frontend == "torch-mlir-tosa"
    text = path.with_suffix(".mlir")
    limits = mlir_files.NOTHING_ELIDED
    text.write_text(operation.get_asm(print_generic_op_form=generic, **limits), encoding="utf-8")
    return Module(text, *mlir_files.entry_point(operation), PlainTensors(declared), foreign=True)


def _as_it_is(model: MlirModel, backend: MlirBackend, path: Path) -> Module:
    path = path.with_suffix(".mlir")
    try:
        module = parse_text(model.text)
        text = _for_plain_loops(model) if backend.target == "jit" else model.text
    except ir.MLIRError as error:
        if not (backend.compiler and is_foreign(error)):
            raise _unreadable(error) from None
        module, text = outline(model.text), model.text
    path.write_text(text, encoding="utf-8")
    found = signature_of(module, model.entry)
    return Module(
        path, found.entry, found.results, found.convention, True, as_given=True, parameters=model.parameters
    )


def _for_plain_loops(model: MlirModel) -> str:
    from harness.formats.mlir import plain, to_llvm

    generic, custom = plain.plain_texts(model.whole_text())
    try:
        to_llvm.parse(custom.encode())
    except to_llvm.NotLowered:
        return generic
    return custom


# By frontend, and then by the model's format.
_IMPORTERS: dict[str, dict[str, Callable[[Any, MlirBackend, Path], Module]]] = {
    "native": {"onnx": _native, "torch": _native, "mlir": _as_it_is},
    "upstream": {"onnx": _upstream_onnx, "torch": _upstream_torch, "mlir": _as_it_is},
    "torch-mlir": {"onnx": _torch_mlir, "torch": _torch_mlir, "mlir": _as_it_is},
}


def _unreadable(error: ir.MLIRError) -> Failure:
    failure = compile_failure(str(error))
    failure.message = shorten(str(error))
    return failure


def _foreign(path: Path, operation: Any) -> Module:
    entry, result_types = mlir_files.entry_point(operation)
    return Module(path, entry, result_types, PlainTensors(result_types), foreign=True)
