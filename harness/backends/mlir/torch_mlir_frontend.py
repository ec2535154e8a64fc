"""torch-mlir as a frontend: its own pipelines from the torch dialect to linalg, TOSA or StableHLO."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import onnx_importer
from torch_mlir.passmanager import PassManager

from harness.backends.mlir.diagnostics import compile_failure
from harness.backends.mlir.upstream_onnx import import_onnx
from harness.core.case import Model
from harness.core.results import Stage
from harness.formats.mlir import mlir_files
from harness.formats.onnx.model import OnnxModel
from harness.formats.torch.model import TorchModel

_FROM_ONNX = "torch-onnx-to-torch-backend-pipeline"
_FROM_FX = "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
_TO_FORM = {
    "torch-mlir-linalg": "torch-backend-to-linalg-on-tensors-backend-pipeline",
    "torch-mlir-tosa": "torch-backend-to-tosa-backend-pipeline",
    "torch-mlir-stablehlo": "torch-backend-to-stablehlo-backend-pipeline",
}


def convert(model: Model, frontend: str, opset_version: int, path: Path) -> tuple[Any, tuple[str, ...]]:
    """Gives the lowered module op, and its result types as the torch dialect had them, signs included."""
    context = ir.Context(load_on_create_dialects=("func",))
    context.enable_multithreading(False)
    torch_dialect.register_dialect(context)
    importer, first_pipeline = _WAYS_IN[model.format]
    module = importer(model, opset_version, context, path)
    _, declared = mlir_files.entry_point(module)
    for pipeline in (first_pipeline, _TO_FORM[frontend]):
        try:
            PassManager.parse(f"builtin.module({pipeline})", context).run(module)
        except ir.MLIRError as error:
            left = module.get_asm(large_elements_limit=16, large_resource_limit=64)
            raise compile_failure(str(error), left).in_pass(
                pipeline.rpartition(",")[2], Stage.LOWER
            ) from None
    return module, declared


def _from_fx(model: TorchModel, opset_version: int, context: Any, path: Path) -> Any:
    from harness.backends.mlir.upstream_torch import import_torch

    # IREE ships torch-mlir's FX importer, so both upstream frontends start from the same graph.
    path.write_bytes(import_torch(model.program))
    return ir.Operation.parse(mlir_files.as_text(path), context=context)


def _from_onnx(model: OnnxModel, opset_version: int, context: Any, path: Path) -> Any:
    if model.torch_onnx is not None:
        return ir.Module.parse(model.torch_onnx, context).operation
    return import_onnx(model, onnx_importer, context, opset_version)


# By the model's format: its importer, and the pipeline to the torch backend contract.
_WAYS_IN: dict[str, tuple[Callable[..., Any], str]] = {
    "onnx": (_from_onnx, _FROM_ONNX),
    "torch": (_from_fx, _FROM_FX),
}
