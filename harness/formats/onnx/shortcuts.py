"""Rewrites a model, for onnxruntime alone, so that it takes no shortcut that changes the numbers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

from harness.formats.onnx import graphs

# The places of both factors among an op's inputs, each with that of its zero point.
_PRODUCTS = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), ((0, 2), (1, 3))),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv"), ((0, 2), (3, 5))),
    **dict.fromkeys(("com.microsoft.QLinearConv", "com.microsoft.QGemm"), ((0, 2), (3, 5))),
    "com.microsoft.MatMulIntegerToFloat": ((0, 4), (1, 5)),
    "com.microsoft.DynamicQuantizeMatMul": ((0, 0), (1, 3)),
    "com.microsoft.QAttention": ((0, 6), (1, 7)),
}
_NBITS = "com.microsoft.MatMulNBits"


def without_shortcuts(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model itself if it has none of these ops.

    On CPUs without VNNI, a product of signed and unsigned bytes saturates at 16 bits. With 128 added to the
    signed factor and to its zero point, both are unsigned and the result is the same. `accuracy_level` lets
    `MatMulNBits` quantise its input. A training `BatchNormalization` writes over its running statistics,
    which other nodes may read, so it gets copies.
    """
    if not any(graphs.op_name(n) in (*_PRODUCTS, _NBITS) or _trains(n) for n in graphs.all_nodes(model)):
        return model
    model = onnx.inliner.inline_local_functions(model) if model.functions else graphs.copied(model)
    if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 13))
    outline = graphs.outline(model)
    types = {
        name: type_.tensor_type.elem_type
        for graph in graphs.all_graphs(graphs.inferred(outline) or outline)
        for name, type_ in graphs.types_in(graph).items()
    }
    names = (f"unsigned/{number}" for number in itertools.count())
    for graph in reversed(list(graphs.all_graphs(model))):
        nodes = [new for node in graph.node for new in _rewritten(graphs.copied(node), types, names)]
        del graph.node[:]
        graph.node.extend(nodes)
    return model


def _trains(node: onnx.NodeProto) -> bool:
    return graphs.op_name(node) == "BatchNormalization" and len(node.output) > 1


def _rewritten(node: onnx.NodeProto, types: dict[str, int], names: Iterator[str]) -> Iterator[onnx.NodeProto]:
    def make(op: str, *inputs: str, **attributes: object) -> str:
        added.append(helper.make_node(op, inputs, [next(names)], **attributes))  # type: ignore[arg-type]
        return added[-1].output[0]

    def constant(value: np.generic) -> str:
        return make("Constant", value=onnx.numpy_helper.from_array(np.array(value)))

    added: list[onnx.NodeProto] = []
    if graphs.op_name(node) == _NBITS:
        for level in (each for each in node.attribute if each.name == "accuracy_level"):
            level.i = 0
    if _trains(node):
        node.input[3:5] = [make("Concat", name, axis=0) for name in node.input[3:5]]
    factors = _PRODUCTS.get(graphs.op_name(node), ())
    inputs = dict(enumerate(node.input))
    signed = [pair for pair in factors if TensorProto.INT8 in (types.get(inputs.get(at, "")) for at in pair)]
    if len(signed) == 1:
        node.input.extend([""] * (signed[0][1] + 1 - len(node.input)))
        for place in signed[0]:
            if name := node.input[place]:
                shifted = make("Add", make("Cast", name, to=TensorProto.INT32), constant(np.int32(128)))
                node.input[place] = make("Cast", shifted, to=TensorProto.UINT8)
            else:
                node.input[place] = constant(np.uint8(128))
    yield from (*added, node)
