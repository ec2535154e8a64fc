"""Sizes for the symbolic dimensions of a model's inputs, and the shapes that follow from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnx.inliner

from harness.formats.onnx import graphs
from harness.formats.onnx.input_rules import Shape

_SMALL = 1024  # elements; shape inference reads the values of initializers up to this size
_IMAGE_OPS = ("Conv", "MaxPool", "AveragePool", "QLinearConv", "ConvInteger")


@dataclass(frozen=True)
class Sizing:
    sizes: dict[str, int]  # by symbol
    outline: onnx.ModelProto  # without weights and with its functions inlined
    shapes: dict[str, Shape]


def tensor_type(type_proto: onnx.TypeProto) -> onnx.TypeProto:
    """The type of the tensors in a sequence or an optional."""
    kind = type_proto.WhichOneof("value")
    nested = kind in ("sequence_type", "optional_type")
    return tensor_type(getattr(type_proto, kind).elem_type) if kind and nested else type_proto


def symbolic_shape(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """A dimension with no name is called `<input>:<axis>`."""
    shape = graphs.declared_shape(tensor_type(value.type))
    if shape is None:
        return None
    return [f"{value.name}:{axis}" if dim in (None, "?") else dim or 0 for axis, dim in enumerate(shape)]


def free_symbols(model: onnx.ModelProto) -> dict[str, int]:
    """Each symbol of the inputs, with the axis at which it is first seen."""
    symbols: dict[str, int] = {}
    for value in graphs.runtime_inputs(model.graph):
        for axis, dim in enumerate(symbolic_shape(value) or ()):
            if isinstance(dim, str):
                symbols.setdefault(dim, axis)
    return symbols


def choose_sizes(model: onnx.ModelProto, given: dict[str, int]) -> Sizing:
    """The first choice that shape inference accepts, or else the first."""
    outline = _outline(model)
    free = {symbol: axis for symbol, axis in free_symbols(model).items() if symbol not in given}
    spatial = any(node.op_type in _IMAGE_OPS for node in graphs.all_nodes(outline))
    choices = [choice | given for choice in _choices(free, spatial, given)] if free else [given]
    for sizes in choices:
        inferred = _infer(outline, sizes, strict=True)
        if inferred is not None:
            break
    else:
        sizes = choices[0]
        inferred = _infer(outline, sizes, strict=False) or {}
    shapes = _shapes(outline, sizes)
    for name, shape in inferred.items():
        declared = shapes.get(name, shape)
        if len(declared) == len(shape):
            shapes[name] = [a if b is None else b for a, b in zip(declared, shape, strict=True)]
    return Sizing(sizes, outline, shapes)


def _choices(free: dict[str, int], spatial: bool, given: dict[str, int]) -> Iterator[dict[str, int]]:
    if spatial:  # room for windows and strides
        for side, channels in itertools.product((32, 224), (3, 1)):
            yield {symbol: (2, channels, side)[min(axis, 2)] for symbol, axis in free.items()}
    # Sizes that differ show mixed-up axes.
    yield dict(zip(free, itertools.cycle((2, 3, 5, 4, 7, 6))))
    yield {symbol: 2 + axis for symbol, axis in free.items()}
    for size in (*given.values(), 4, 16, 1):
        yield dict.fromkeys(free, size)


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    inputs, small = graphs.runtime_inputs(graph), []
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _SMALL and tensor.data_location != onnx.TensorProto.EXTERNAL:
            small.append(tensor)
        else:
            inputs.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    outline = onnx.helper.make_model(
        onnx.helper.make_graph(
            graph.node, "outline", inputs, graph.output, small, value_info=graph.value_info
        ),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    try:
        return onnx.inliner.inline_local_functions(outline) if model.functions else outline
    except (RuntimeError, onnx.checker.ValidationError):
        return outline


def _infer(outline: onnx.ModelProto, sizes: dict[str, int], *, strict: bool) -> dict[str, Shape] | None:
    model = graphs.copy_model(outline)
    for value in model.graph.input:
        dims = tensor_type(value.type).tensor_type.shape.dim
        for dim, size in zip(dims, symbolic_shape(value) or (), strict=True):
            dim.dim_value = sizes[size] if isinstance(size, str) else size
    try:
        shapes = _shapes(onnx.shape_inference.infer_shapes(model, strict_mode=strict, data_prop=True), sizes)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, ValueError):
        return None
    shrunk_away = any(
        0 in shapes.get(node.output[0], ()) for node in model.graph.node if node.op_type in _IMAGE_OPS
    )
    return None if strict and shrunk_away else shapes


def _shapes(model: onnx.ModelProto, sizes: dict[str, int]) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for graph in graphs.all_graphs(model):
        shapes.update({tensor.name: list(tensor.dims) for tensor in graph.initializer})
        for value in (*graph.value_info, *graph.output, *graph.input):
            if (shape := graphs.declared_shape(value.type)) is not None:
                shapes[value.name] = [sizes.get(dim) if isinstance(dim, str) else dim for dim in shape]
    return shapes
