"""Sizes for the symbolic dimensions of a model's inputs, and the shapes that follow from them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnx.inliner

from harness.formats.onnx import graphs
from harness.formats.onnx.input_rules import Shape

_IMAGE_OPS = ("Conv", "MaxPool", "AveragePool", "QLinearConv", "ConvInteger")


@dataclass(frozen=True)
class Sizing:
    sizes: dict[str, int]  # by symbol
    outline: onnx.ModelProto  # without weights and with its functions inlined
    shapes: dict[str, Shape]


def symbolic_shape(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """A dimension with no name is called `<input>:<axis>`."""
    shape = graphs.declared_shape(graphs.tensor_type(value.type))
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
    outline = graphs.outline(model)
    try:
        return onnx.inliner.inline_local_functions(outline) if model.functions else outline
    except (RuntimeError, onnx.checker.ValidationError):
        return outline


def _infer(outline: onnx.ModelProto, sizes: dict[str, int], *, strict: bool) -> dict[str, Shape] | None:
    model = graphs.copied(outline)
    for value in model.graph.input:
        dims = graphs.tensor_type(value.type).tensor_type.shape.dim
        for dim, size in zip(dims, symbolic_shape(value) or (), strict=True):
            dim.dim_value = sizes[size] if isinstance(size, str) else size
    if (inferred := graphs.inferred(model, strict=strict)) is None:
        return None
    shapes = _shapes(inferred, sizes)
    shrunk_away = any(
        0 in shapes.get(node.output[0], ()) for node in model.graph.node if node.op_type in _IMAGE_OPS
    )
    return None if strict and shrunk_away else shapes


def _shapes(model: onnx.ModelProto, sizes: dict[str, int]) -> dict[str, Shape]:
    types = {
        name: type_
        for graph in graphs.all_graphs(model)
        for name, type_ in graphs.types_in(graph).items()
        if graphs.declared_shape(type_) is not None
    }
    return {
        name: [sizes.get(dim) if isinstance(dim, str) else dim for dim in graphs.declared_shape(type_) or ()]
        for name, type_ in types.items()
    }
