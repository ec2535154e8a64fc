"""The facets of ONNX ops: those that a model tries, and those that the schemas allow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from harness.core.facets import Facet, Facets
from harness.formats.onnx import graphs, schemas

_OPTIONAL = OpSchema.FormalParameterOption.Optional
_SHAPES = ("scalar", "empty", "size 1", "dynamic")
_NEUTRAL = {"pads": 0, "output_padding": 0, "strides": 1, "dilations": 1}  # the default, for each axis


class _Rules(NamedTuple):
    """One version of an op, read once."""

    version: int
    types: list[tuple[str, bool, int]]  # a label, whether it is an input, and its place
    attributes: dict[str, tuple[Any, tuple[Any, ...]]]  # the default and the choices
    optional: dict[int, str]
    broadcasts: bool


@cache
def _rules(op: str, opset: int, domain: str) -> _Rules | None:
    if not schemas.versions(op) or (schema := schemas.schema_at(op, opset, domain)) is None:
        return None
    inputs, outputs = ([each.name for each in side] for side in (schema.inputs, schema.outputs))
    types = [
        (f"{each.name}=" if number else "", is_input, (inputs if is_input else outputs).index(each.name))
        for number, each in enumerate(schemas.typed_parameters(schema).values())
        for is_input in [each.name in inputs]
    ]
    attributes = {
        name: (schemas.default_of(attribute), schemas.choices(schema, name))
        for name, attribute in sorted(schema.attributes.items())
        if (not attribute.required or schemas.choices(schema, name) or name == "axis")
        and name != "consumed_inputs"
    }
    optional = {place: each.name for place, each in enumerate(schema.inputs) if each.option == _OPTIONAL}
    return _Rules(schema.since_version, types, attributes, optional, schemas.broadcasts(schema))


def tried(model: onnx.ModelProto) -> Facets:
    """Of the nodes outside functions, whose types are known."""
    if len(model.graph.node) > 1:
        model = graphs.inferred(graphs.outline(model)) or model
    types = {
        name: each for graph in graphs.all_graphs(model) for name, each in graphs.types_in(graph).items()
    }
    opsets = graphs.opsets(model)
    found: dict[str, set[str]] = defaultdict(set)
    for node in graphs.nested_nodes(model.graph.node):
        if rules := _rules(node.op_type, opsets.get(node.domain or "ai.onnx", 0), node.domain):
            found[graphs.op_name(node)].update(_of_node(node, rules, types))
    return {op: sorted(facets) for op, facets in sorted(found.items())}


def _of_node(node: onnx.NodeProto, rules: _Rules, types: dict[str, onnx.TypeProto]) -> Iterator[str]:
    yield Facet.OPSET.of(rules.version)
    for label, is_input, place in rules.types:
        for name in (node.input if is_input else node.output)[place : place + 1]:
            elem_type = graphs.tensor_type(types[name]).tensor_type.elem_type if name in types else 0
            if elem_type in onnx.helper.get_all_tensor_dtypes():
                yield Facet.DTYPE.of(label + schemas.dtype_name(elem_type))
    given = {each.name: each for each in node.attribute if each.name in rules.attributes and each.type}
    for name, (default, choices) in rules.attributes.items():
        value = schemas.plain_value(given[name]) if name in given else None
        yield Facet.ATTRIBUTE.of(f"{name}={_class_of(name, value, default, choices)}")
    for place, name in rules.optional.items():
        yield Facet.INPUT.of(name if any(node.input[place : place + 1]) else f"no {name}")
    shapes = [graphs.declared_shape(types[name]) if name in types else None for name in node.input]
    yield from map(Facet.SHAPE.of, _kinds_of_shape(node.op_type, shapes, rules.broadcasts))


def _class_of(name: str, value: Any, default: Any, choices: Sequence[Any]) -> object:
    """The value itself if there are few, and else the kind of value."""
    if value is None:
        return default if default in choices else "default"
    if choices:
        return value
    values = value if isinstance(value, list) else [value]
    if name in ("axis", "axes"):
        return "negative" if any(isinstance(axis, int) and axis < 0 for axis in values) else "from 0"
    if value == default or (name in _NEUTRAL and all(each == _NEUTRAL[name] for each in values)):
        return "default"
    if name == "pads":
        return "symmetric" if values[: len(values) // 2] == values[len(values) // 2 :] else "asymmetric"
    return "other"


def _kinds_of_shape(op: str, shapes: Sequence[list[Any] | None], broadcasts: bool) -> Iterator[str]:
    """Of the first operand, or of all that broadcast."""
    known = [shape for shape in (shapes if broadcasts else shapes[:1]) if shape is not None]
    sizes = {size for shape in known for size in shape}
    flags = ([] in known, 0 in sizes, 1 in sizes, any(not isinstance(size, int) for size in sizes))
    yield from (kind for kind, flag in zip(_SHAPES, flags, strict=True) if flag)
    if broadcasts and len({tuple(shape[:-2] if "MatMul" in op else shape) for shape in known}) > 1:
        yield "broadcast"


def allowed() -> Facets:
    """Of every op, over all of its versions."""
    return {
        op: list(dict.fromkeys(facet for each in schemas.versions(op)[::-1] for facet in _allowed_by(each)))
        for op in schemas.op_names()
    }


def _allowed_by(schema: OpSchema) -> Iterator[str]:
    rules = _rules(schema.name, schema.since_version, schema.domain)
    assert rules is not None
    yield Facet.OPSET.of(rules.version)
    for label, is_input, place in rules.types:
        parameter = (schema.inputs if is_input else schema.outputs)[place]
        yield from (Facet.DTYPE.of(label + name) for name in schemas.dtypes_of(parameter))
    for name, (_, choices) in rules.attributes.items():
        kinds = {"axis": ["negative", "from 0"], "axes": ["negative", "from 0"]}
        others = (kinds | {"pads": ["symmetric", "asymmetric"]}).get(name, ["other"])
        values = choices or ([] if schema.attributes[name].required else ["default"]) + others
        yield from (Facet.ATTRIBUTE.of(f"{name}={value}") for value in values)
    for name in rules.optional.values():
        yield from map(Facet.INPUT.of, (name, f"no {name}"))
    if schema.inputs:
        yield from map(Facet.SHAPE.of, (*_SHAPES, *(["broadcast"] if rules.broadcasts else [])))
