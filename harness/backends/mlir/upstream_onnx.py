"""The upstream ONNX importer, through the steps of `iree-import-onnx` with its defaults, in memory."""

from __future__ import annotations

import re
from types import ModuleType
from typing import Any

import onnx
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from harness.core.failure import Failure
from harness.core.text import generalise, shorten
from harness.formats.onnx.model import OnnxModel

# As ONNX's checker names a node, or as an MLIR location does.
_NODE = re.compile(r'\b(?:node name|Name): (\S+?)[,:)]*(?=\s|$)|error: "([^"\n]+)"')


def import_onnx(model: OnnxModel, importer: ModuleType, context: Any, opset_version: int = 0) -> Any:
    """Imports a model into the torch dialect with `importer`, which is IREE's copy or torch-mlir's."""
    try:
        info = importer.ModelInfo(_with_shapes(model, opset_version))
        module = info.create_module(context=context).operation
        importer.NodeImporter.define_function(info.main_graph, module).import_all()
        module.verify()
    except MemoryError:
        raise
    except Exception as error:
        kind, named = type(error).__name__, _NODE.search(str(error))
        message, node = shorten(f"{kind}: {error}"), (named[1] or named[2]) if named else ""
        raise Failure(f"{kind}: {_gist(str(error))}", message, node=node) from error
    return module


def _with_shapes(model: OnnxModel, opset_version: int) -> onnx.ModelProto:
    proto = model.proto
    current = next((opset.version for opset in proto.opset_import if opset.domain in ("", "ai.onnx")), None)
    if current is not None and opset_version > current:
        proto = onnx.version_converter.convert_version(proto, opset_version)
    if not any(uses_external_data(tensor) for tensor in proto.graph.initializer):
        onnx.checker.check_model(proto)
    # Weights are read only afterwards, as with `--large-model`: a protobuf cannot pass 2 GB.
    proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    if model.path is not None:
        load_external_data_for_model(proto, str(model.path.parent))
    return proto


def _gist(message: str) -> str:
    diagnostic = re.search(r"error: (?:.*?: )?(.*)", message)
    if diagnostic:
        return generalise(diagnostic[1])
    message = re.sub(r", node name: [^)]*", "", message)
    return generalise(re.sub(r": (?:name|input|output): .*", "", message), keep_quoted=False)
