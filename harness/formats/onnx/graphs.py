"""The one toolkit for ONNX graphs: walking, copying, naming, and the types of values.

It works on the protos themselves. `onnx-ir` drops sparse initializers, and a round trip through it takes ten
times as long as a walk, which triage makes for every candidate.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import onnx

_Proto = TypeVar("_Proto", onnx.ModelProto, onnx.NodeProto, onnx.TensorProto)
_READ_BY_INFERENCE = 1024  # elements; larger constants are no shapes, and are not worth copying


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nested_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested_nodes(graph.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from nested_nodes(model.graph.node)
    for function in model.functions:
        yield from nested_nodes(function.node)


def all_graphs(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    yield model.graph
    for node in all_nodes(model):
        yield from subgraphs(node)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for graph in all_graphs(model):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("sparse_tensor"):
                yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            yield from attribute.tensors


def initializer_names(graph: onnx.GraphProto) -> set[str]:
    return {t.name for t in graph.initializer} | {t.values.name for t in graph.sparse_initializer}


def runtime_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    constants = initializer_names(graph)
    return [value for value in graph.input if value.name not in constants]


def names_read(node: onnx.NodeProto) -> set[str]:
    """A node's inputs, and what its subgraphs take from the scopes around them."""
    names = set(node.input)
    for graph in subgraphs(node):
        read = {value.name for value in graph.output}.union(*map(names_read, graph.node))
        local = {value.name for value in graph.input}.union(*(inner.output for inner in graph.node))
        names |= read - local - initializer_names(graph)
    return names - {""}


def op_name(node: onnx.NodeProto) -> str:
    """Bare for the standard domains, so that a custom op is never taken for a standard one."""
    standard = node.domain in ("", "ai.onnx") or node.domain.startswith("ai.onnx.")
    return node.op_type if standard else f"{node.domain}.{node.op_type}"


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (a for a in node.attribute if a.name == name and not a.ref_attr_name)
    return next(map(onnx.helper.get_attribute_value, found), default)


def copied(proto: _Proto) -> _Proto:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


def name_nodes(model: onnx.ModelProto) -> None:
    """Gives each node a name of its own."""
    nodes = list(all_nodes(model))
    taken, seen, numbers = {node.name for node in nodes}, {""}, itertools.count()
    for node in nodes:
        if node.name in seen:
            fresh = (f"{node.op_type}_{number}" for number in numbers)
            node.name = next(name for name in fresh if name not in taken)
        seen.add(node.name)


def outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its weights as inputs, which is all that shape inference needs of them."""
    graph, version = model.graph, max(model.ir_version, 4)
    light = onnx.ModelProto(ir_version=version, opset_import=model.opset_import, functions=model.functions)
    for field in ("node", "output", "value_info", "sparse_initializer"):
        getattr(light.graph, field).extend(getattr(graph, field))
    light.graph.name = "outline"
    light.graph.input.extend(runtime_inputs(graph))
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _READ_BY_INFERENCE and not tensor.external_data:
            light.graph.initializer.append(tensor)
        else:
            light.graph.input.append(
                onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
    return light


def inferred(model: onnx.ModelProto, *, strict: bool = False) -> onnx.ModelProto | None:
    """With the types that shape inference finds. None if it rejects the model."""
    try:
        return onnx.shape_inference.infer_shapes(model, strict_mode=strict, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, ValueError):
        return None


def types_in(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    types = {t.name: onnx.helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
    infos = (*graph.value_info, *graph.output, *graph.input)
    return types | {info.name: info.type for info in infos if info.type.WhichOneof("value")}


def tensor_type(type_proto: onnx.TypeProto) -> onnx.TypeProto:
    """The type of the tensors in a sequence or an optional, or else the type itself."""
    kind = type_proto.WhichOneof("value")
    nested = kind in ("sequence_type", "optional_type")
    return tensor_type(getattr(type_proto, kind).elem_type) if kind and nested else type_proto


def declared_shape(type_proto: onnx.TypeProto) -> list[int | str | None] | None:
    """Sizes, symbols, and None for what has neither. None in all if the rank is unknown."""
    if not type_proto.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in type_proto.tensor_type.shape.dim
    ]
