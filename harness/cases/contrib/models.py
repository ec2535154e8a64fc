"""Turns a row of a table into a model."""

from __future__ import annotations

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from harness.cases.contrib.nodes import Fixed, Row

_OPSETS = {"": 21, "ai.onnx.ml": 4, "com.microsoft": 1}


def _declared(name: str, value: np.ndarray | list[dict[str | int, float]]) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
    key = onnx.TensorProto.STRING if isinstance(min(value[0]), str) else onnx.TensorProto.INT64
    item = helper.make_map_type_proto(key, helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
    return helper.make_value_info(name, helper.make_sequence_type_proto(item))


def model_of(row: Row) -> tuple[onnx.ModelProto, list[np.ndarray]]:
    """The model and its inputs. Outputs are declared as onnxruntime gives them, as importers need."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(row.inputs)]
    given = dict(zip(names, row.inputs, strict=True))
    feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    stored = [numpy_helper.from_array(x.array, name) for name, x in given.items() if isinstance(x, Fixed)]
    domain, _, op = row.op.rpartition(".")
    node = helper.make_node(
        op, names, [f"y{n}" for n in range(row.outputs)], domain=domain or "com.microsoft"
    )
    node.attribute.extend(helper.make_attribute(*entry) for entry in row.attributes.items())
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    if op.endswith("Attention") and row.outputs == 4:  # the type of the scores is not inferred
        outputs[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [node], row.name, [_declared(*entry) for entry in feeds.items()], outputs, stored
    )
    opsets = [helper.make_opsetid(*entry) for entry in _OPSETS.items() if entry[0] in ("", node.domain)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    for info, result in zip(model.graph.output, results, strict=True):
        info.CopyFrom(_declared(info.name, result))
    return model, list(feeds.values())
