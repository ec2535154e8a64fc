"""Single ONNX nodes, run by the references on operands of any type that those have a kernel for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from harness.core.case import Data, Reference
from harness.formats.onnx import graphs
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import references


class Kernels:
    """Nodes that differ only in their names share a session."""

    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self._references: dict[tuple[Any, ...], list[Reference] | None] = {}
        self._errors: dict[tuple[Any, ...], str] = {}

    def run(self, node: onnx.NodeProto, attempts: Sequence[Sequence[Data]]) -> tuple[int, list[Data]]:
        """Gives the number of the first list of operands that runs, and a result for each named output.

        The more trusted reference is tried on all of them before the other is.
        """
        bare = onnx.NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
        bare.input.extend(name and f"in{place}" for place, name in enumerate(node.input))
        bare.output.extend(name and f"out{place}" for place, name in enumerate(node.output))
        errors, identity = [], bare.SerializeToString()
        for trust in (0, 1):
            for number, operands in enumerate(attempts):
                given = {name: value for name, value in zip(bare.input, operands, strict=True) if name}
                types = {name: _type_of(value) for name, value in given.items()}
                key = (identity, *(type_.SerializeToString() for type_ in types.values()))
                if (key, trust) not in self._errors:
                    found = self._references[key] = self._references.get(key) or self._build(bare, types)
                    try:
                        return number, list(found[trust].run(list(given.values())))
                    except Exception as error:  # each engine has exception types of its own
                        self._errors[key, trust] = str(error)
                errors.append(self._errors[key, trust])
        raise RuntimeError(f"no reference runs {graphs.op_name(node)} alone: {errors[0]}")

    def _build(self, node: onnx.NodeProto, types: dict[str, onnx.TypeProto]) -> list[Reference]:
        source = self._model.proto
        inputs = [helper.make_value_info(name, type_) for name, type_ in types.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opsets = [opset for opset in source.opset_import if opset.domain in ("", "ai.onnx", node.domain)]
        model = onnx.ModelProto(
            ir_version=max(source.ir_version, 4),
            opset_import=opsets,
            graph=helper.make_graph([node], "node", inputs, outputs),
        )
        return references(OnnxModel(model, self._model.path))


def _type_of(value: Data) -> onnx.TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else np.zeros(0)))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype), None)
