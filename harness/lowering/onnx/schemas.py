"""What the standard's schemas say about a node: its function body, and whether it is valid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx
from onnx import AttributeProto

from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse
from harness.lowering.onnx import protos
from harness.lowering.onnx.strings import Map, Strings
from harness.lowering.onnx.support import find_schema
from harness.lowering.onnx.values import Optional, StringSequence, Value


def standard_body(
    node: onnx.NodeProto,
    opset: int,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, AttributeProto],
) -> tuple[onnx.FunctionProto, list[AttributeProto]]:
    """The function body that the standard gives for this node, and the default values of its attributes."""
    schema = find_schema(protos.domain_of(node), node.op_type, opset)
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):
        raise Refuse(f"{protos.op_name(node)} has no rule for opset {opset}")
    if unknown := sorted(attributes.keys() - schema.attributes.keys()):
        raise Refuse(f"the attribute {unknown[0]!r} is not supported")
    defaults = [entry.default_value for entry in schema.attributes.values() if entry.default_value.type]

    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if schema.has_function:
        body = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    else:
        body = schema.get_context_dependent_function_with_opset_version(
            nearest(schema.context_dependent_function_opset_versions),
            _as_called(node, inputs, attributes).SerializeToString(),
            [_type_of(value).SerializeToString() for value in inputs],
        )
    if not body:
        raise Refuse("the standard gives no function body for these inputs and attributes")
    return onnx.FunctionProto.FromString(body), defaults


def objection(
    node: onnx.NodeProto, opset: int, inputs: Sequence[Value | None], attributes: Mapping[str, AttributeProto]
) -> str:
    """Why the standard rejects the node with these inputs, or nothing."""
    schema = find_schema(protos.domain_of(node), node.op_type, opset)
    if schema is None or any(protos.subgraphs(node)) or any(isinstance(x, Strings | Map) for x in inputs):
        return ""
    call = _as_called(node, inputs, attributes)
    types = {name: _type_of(value) for name, value in zip(call.input, inputs, strict=True) if name}
    try:
        onnx.shape_inference.infer_node_outputs(schema, call, types)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        return str(error).splitlines()[0]
    return ""


def _as_called(
    node: onnx.NodeProto, inputs: Sequence[Value | None], attributes: Mapping[str, AttributeProto]
) -> onnx.NodeProto:
    """The node with what a function's caller has filled in, or left out."""
    call = onnx.NodeProto(op_type=node.op_type, domain=node.domain, output=node.output)
    call.input.extend("" if value is None else name for name, value in zip(node.input, inputs, strict=False))
    for key, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = key
    return call


def _type_of(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    if isinstance(value, Strings | StringSequence | Map):
        raise Refuse("it has no rule for strings or maps")
    if isinstance(value, Optional):
        return onnx.helper.make_optional_type_proto(_type_of(value.content))
    shape = (
        [dim if isinstance(dim, int) else None for dim in value.shape] if isinstance(value, Tensor) else None
    )
    tensor = onnx.helper.make_tensor_type_proto(protos.code_of(value.dtype), shape)
    return tensor if isinstance(value, Tensor) else onnx.helper.make_sequence_type_proto(tensor)
