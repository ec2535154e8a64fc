"""From a model to an MLIR file, by the frontend that a config names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from iree.compiler import ir

from harness.backends.config import Config
from harness.backends.mlir.diagnostics import compile_failure, generalise, shorten
from harness.core.backend import Failure, Module
from harness.core.case import Data, MlirModel, Model, OnnxModel, TorchModel
from harness.core.dtypes import dtype_of
from harness.core.errors import UsageError
from harness.core.results import Outcome, Stage
from harness.formats.mlir import mlir_files


@dataclass(frozen=True)
class PlainTensors:
    """The convention of MLIR that is not ours: a tensor is itself, and nothing else can be passed."""

    result_types: tuple[str, ...]

    def pack(self, inputs: Sequence[Data]) -> list[np.ndarray]:
        tensors = [value for value in inputs if isinstance(value, np.ndarray | np.generic)]
        if len(tensors) != len(inputs):
            message = "this frontend has no way to pass a sequence or an empty optional"
            raise Failure("sequence or optional input", message, Outcome.UNSUPPORTED)
        return [np.asarray(tensor) for tensor in tensors]

    def unpack(self, arrays: Sequence[np.ndarray]) -> list[Data]:
        if len(arrays) != len(self.result_types):
            return list(arrays)
        return [_with_sign(array, dtype_of(t)) for array, t in zip(arrays, self.result_types, strict=True)]


def _with_sign(array: np.ndarray, declared: np.dtype | None) -> np.ndarray:
    """Run-time buffers are signless; the module's signature says which of them are unsigned."""
    if declared is not None and declared.kind == "u" and array.dtype == f"i{declared.itemsize}":
        return array.view(declared)
    return array


def import_model(model: Model, config: Config, folder: Path) -> Module:
    """Writes the model's MLIR in `folder`. Raises Failure, or whatever an importer raises."""
    if isinstance(model, MlirModel):
        return _from_text(model.text, folder)
    frontend = {"native": _native, "upstream": _upstream}.get(config.frontend, _torch_mlir)
    return frontend(model, config, folder / "module.mlirbc")


@cache
def prepare_lowering(config: Config) -> Any:
    """Loads the config's rules, and gives its profile. Raises UsageError."""
    from harness import lowering

    for spec in config.rules:
        lowering.load_rules(spec)
    try:
        return lowering.Profile.named(config.profile, without=config.without)
    except ValueError as error:
        raise UsageError(str(error)) from error


def lower(model: OnnxModel | TorchModel, config: Config) -> Any:
    """Our own lowering, as a `harness.lowering.Lowered`, with the config's profile and rules."""
    from harness import lowering

    profile = prepare_lowering(config)
    try:
        if isinstance(model, TorchModel):
            return lowering.lower_torch(model.program, profile=profile)
        base_dir = model.path.parent if model.path else None
        return lowering.lower_onnx(model.proto, base_dir=base_dir, profile=profile)
    except lowering.Unsupported as error:
        first = error.refusals[0]
        signature = f"{first.op}: {generalise(first.reason, keep_quoted=False)}"
        raise Failure(signature, shorten(str(error)), Outcome.UNSUPPORTED, Stage.IMPORT) from error
    except lowering.InvalidModel as error:
        raise Failure(_about_node(error), shorten(str(error)), stage=Stage.IMPORT) from error
    except lowering.LoweringError as error:
        raise Failure(_about_node(error), shorten(str(error)), stage=Stage.LOWER) from error


def _about_node(error: Any) -> str:
    gist = generalise(error.reason, keep_quoted=False)
    return f"{error.op}: {gist}" if error.op else gist


def _native(model: OnnxModel | TorchModel, config: Config, path: Path) -> Module:
    lowered = lower(model, config)
    with path.open("wb") as file:
        lowered.write_bytecode(file)
    entry, result_types = mlir_files.entry_point(lowered.module.operation)
    return Module(path, entry, result_types, lowered.signature)


def _upstream(model: OnnxModel | TorchModel, config: Config, path: Path) -> Module:
    if isinstance(model, TorchModel):
        from harness.backends.mlir.upstream_torch import import_torch

        path.write_bytes(import_torch(model.program))
        return _foreign(path, mlir_files.parse(path).operation)
    if model.torch_onnx is not None:
        return _from_text(model.torch_onnx, path.parent)
    from iree.compiler.extras import onnx_importer

    from harness.backends.mlir.upstream_onnx import import_onnx

    operation = import_onnx(
        model, onnx_importer, mlir_files.new_context("func", "torch"), config.opset_version
    )
    mlir_files.write_bytecode(operation, path)
    return _foreign(path, operation)


def _torch_mlir(model: OnnxModel | TorchModel, config: Config, path: Path) -> Module:
    from harness.backends.mlir.torch_mlir_frontend import convert

    operation, declared = convert(model, config, path)
    # The two wheels are built from different revisions of MLIR, and TOSA's own syntax differs between them.
    generic = config.frontend == "torch-mlir-tosa"
    text = path.with_suffix(".mlir")
    limits = mlir_files.NOTHING_ELIDED
    text.write_text(operation.get_asm(print_generic_op_form=generic, **limits), encoding="utf-8")
    return Module(text, *mlir_files.entry_point(operation), PlainTensors(declared), foreign=True)


def _from_text(text: str, folder: Path) -> Module:
    path = folder / "module.mlir"
    path.write_text(text, encoding="utf-8")
    try:
        return _foreign(path, mlir_files.parse(path).operation)
    except ir.MLIRError as error:
        failure = compile_failure(str(error))
        raise Failure(failure.signature, shorten(str(error))) from None


def _foreign(path: Path, operation: Any) -> Module:
    entry, result_types = mlir_files.entry_point(operation)
    return Module(path, entry, result_types, PlainTensors(result_types), foreign=True)
