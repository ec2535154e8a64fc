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

_WINDOW_OPS = ("Conv", "MaxPool", "AveragePool", "LpPool", "QLinearConv", "ConvInteger")
_UNPADDED = (b"VALID", b"NOTSET")  # but for `pads`
_MOST_ELEMENTS = 2**24  # in the inputs, for a choice of sizes after the first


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


def sizings(model: onnx.ModelProto, given: dict[str, int]) -> Iterator[Sizing]:
    """The choices in which shape inference finds no contradiction. If there is none, the first choice."""
    outline = _outline(model)
    free = {symbol: axis for symbol, axis in free_symbols(model).items() if symbol not in given}
    spatial = any(node.op_type in _WINDOW_OPS for node in graphs.all_nodes(outline))
    first, *others = [choice | given for choice in _choices(free, spatial, given)] if free else [given]
    found = False
    for sizes in (first, *(each for each in others if _elements(model, each) <= _MOST_ELEMENTS)):
        if (inferred := _infer(outline, sizes, strict=True)) is not None:
            found = True
            yield _sizing(outline, sizes, inferred)
    if not found:
        yield _sizing(outline, first, _infer(outline, first, strict=False) or {})


def _elements(model: onnx.ModelProto, sizes: dict[str, int]) -> int:
    shapes = (symbolic_shape(value) or () for value in graphs.runtime_inputs(model.graph))
    return sum(math.prod(sizes[dim] if isinstance(dim, str) else dim for dim in shape) for shape in shapes)


def _sizing(outline: onnx.ModelProto, sizes: dict[str, int], inferred: dict[str, Shape]) -> Sizing:
    shapes = _shapes(outline, sizes)
    for name, shape in inferred.items():
        declared = shapes.get(name, shape)
        if len(declared) == len(shape):
            shapes[name] = [a if b is None else b for a, b in zip(declared, shape, strict=True)]
    return Sizing(sizes, outline, shapes)


def _choices(free: dict[str, int], spatial: bool, given: dict[str, int]) -> Iterator[dict[str, int]]:
    if spatial:  # room for windows and strides
        for side, channels in itertools.product((32, 224, 1024, 16000), (3, 1)):
            yield {symbol: (2, channels, side)[min(axis, 2)] for symbol, axis in free.items()}
    # Sizes that differ show mixed-up axes.
    yield dict(zip(free, itertools.cycle((2, 3, 5, 4, 7, 6))))
    yield {symbol: 2 + axis for symbol, axis in free.items()}
    for size in (*given.values(), 4, 16, 1):
        yield dict.fromkeys(free, size)
    # One long axis, as sound has, or a constant k or index needs.
    for size, long in itertools.product((64, 1024, 16000), list(free)[::-1][:4]):
        yield dict.fromkeys(free, 2) | {long: size}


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
    contradicted = strict and any(_contradicts(node, shapes) for node in model.graph.node)
    return None if contradicted else shapes


def _contradicts(node: onnx.NodeProto, shapes: dict[str, Shape]) -> bool:
    """What shape inference lets through: a window longer than its input, and updates that fit no indices."""
    known = [
        [size or 0 for size in s] if None not in (s := shapes.get(name, [None])) else None
        for name in node.input
    ]
    data, second, third = [*known, None, None, None][:3]
    if node.op_type in _WINDOW_OPS and 0 in shapes.get(node.output[0], ()):
        return True
    if node.op_type in _WINDOW_OPS and data and graphs.attribute(node, "auto_pad", b"VALID") in _UNPADDED:
        weights = known[3] if node.op_type == "QLinearConv" else second
        kernel = graphs.attribute(node, "kernel_shape") or (weights or [])[2:]
        pads = graphs.attribute(node, "pads") or [0] * 2 * len(kernel)
        dilations = graphs.attribute(node, "dilations") or [1] * len(kernel)
        axes = zip(data[2:], pads, pads[len(kernel) :], kernel, dilations, strict=False)
        return any(size + before + after <= (taps - 1) * step for size, before, after, taps, step in axes)
    if data is None or not second or third is None:
        return False
    if node.op_type == "ScatterND":
        return third != second[:-1] + data[second[-1] :]
    return node.op_type in ("ScatterElements", "Scatter") and third != second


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
