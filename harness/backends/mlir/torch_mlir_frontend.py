"""torch-mlir as a frontend: its own pipelines from the torch dialect to linalg, TOSA or StableHLO."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import onnx_importer
from torch_mlir.passmanager import PassManager

from harness.backends.config import Config
from harness.backends.mlir.diagnostics import compile_failure
from harness.backends.mlir.upstream_onnx import import_onnx
from harness.core.backend import Failure
from harness.core.case import OnnxModel, TorchModel
from harness.core.results import Stage
from harness.formats.mlir import mlir_files

_FROM_ONNX = "torch-onnx-to-torch-backend-pipeline"
_FROM_FX = "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
_TO_FORM = {
    "torch-mlir-linalg": "torch-backend-to-linalg-on-tensors-backend-pipeline",
    "torch-mlir-tosa": "torch-backend-to-tosa-backend-pipeline",
    "torch-mlir-stablehlo": "torch-backend-to-stablehlo-backend-pipeline",
}


def convert(model: OnnxModel | TorchModel, config: Config, path: Path) -> tuple[Any, tuple[str, ...]]:
    """Gives the lowered module op, and its result types as the torch dialect had them, signs included."""
    context = ir.Context(load_on_create_dialects=("func",))
    context.enable_multithreading(False)
    torch_dialect.register_dialect(context)
    module = _import(model, config, context, path)
    _, declared = mlir_files.entry_point(module)
    for pipeline in (_FROM_FX if isinstance(model, TorchModel) else _FROM_ONNX, _TO_FORM[config.frontend]):
        try:
            PassManager.parse(f"builtin.module({pipeline})", context).run(module)
        except ir.MLIRError as error:
            left = module.get_asm(large_elements_limit=16, large_resource_limit=64)
            failure, name = compile_failure(str(error), left), pipeline.rpartition(",")[2]
            message = f"in {name}, {failure.message}"
            raise Failure(f"{name}: {failure.signature}", message, stage=Stage.LOWER) from None
    return module, declared


def _import(model: OnnxModel | TorchModel, config: Config, context: Any, path: Path) -> Any:
    if isinstance(model, TorchModel):
        from harness.backends.mlir.upstream_torch import import_torch

        # IREE ships torch-mlir's FX importer, so both upstream frontends start from the same graph.
        path.write_bytes(import_torch(model.program))
        return ir.Operation.parse(mlir_files.as_text(path), context=context)
    if model.torch_onnx is not None:
        return ir.Module.parse(model.torch_onnx, context).operation
    return import_onnx(model, onnx_importer, context, config.opset_version)
