"""Walking ONNX models."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import onnx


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


def copy_model(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def declared_shape(type_proto: onnx.TypeProto) -> list[int | str | None] | None:
    """Sizes, symbols, and None for what has neither. None in all if the rank is unknown."""
    if not type_proto.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in type_proto.tensor_type.shape.dim
    ]
