"""Changes to a model's inputs and constants: static sizes, smaller sizes, and weights that are inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import onnx

from harness.core.specimen import MAX_RANK, SMALL_CONSTANT, Crop, Shape
from harness.formats.onnx import graphs
from harness.formats.onnx.cutting import types
from harness.formats.onnx.cutting.parts import Parts
from harness.formats.onnx.values import numpy_dtype

_SIZE_ATTRIBUTES = ("group", "hidden_size", "split")


def frozen(parts: Parts) -> Parts | None:
    """Makes all dimensions static, and inputs that hold sizes constant. None if all are static already."""
    arrays = {name: value for name, value in parts.feeds.items() if isinstance(value, np.ndarray)}
    if all(types.is_static(parts.types.get(name)) for name in arrays):
        return None
    symbols: dict[str, int] = {}
    for name, array in arrays.items():
        types.fitted(parts.types.get(name), array, symbols)
    parts = _retyped(parts, lambda type_: types.with_sizes(type_, symbols))
    parts = replace(parts, types={**parts.types, **{n: types.static_type(a) for n, a in arrays.items()}})
    sizes = [name for name, array in arrays.items() if _holds_sizes(array.dtype, array.shape)]
    parts = parts.with_arrays(arrays, constant=sizes if len(sizes) < len(arrays) else ())
    model = parts.model({})
    return model and replace(parts, types=graphs.types_in(types.inferred_graph(model)))


def weights_as_inputs(parts: Parts) -> Parts | None:
    weights = {
        name: array
        for name, shape in shapes(parts).items()
        if name in parts.constants
        and math.prod(shape) > SMALL_CONSTANT
        and (array := parts.array(name)) is not None
    }
    declared = {name: types.static_type(array) for name, array in weights.items()}
    return replace(parts.with_arrays(weights, ()), types={**parts.types, **declared}) if weights else None


def shapes(parts: Parts) -> dict[str, Shape]:
    return {name: shape for name, (dtype, shape) in _tensors(parts).items() if not _holds_sizes(dtype, shape)}


def _tensors(parts: Parts) -> dict[str, tuple[np.dtype, Shape]]:
    found = {}
    for name in parts.needed():
        if (tensor := parts.tensor(name)) is not None:
            found[name] = numpy_dtype(tensor.data_type), tuple(tensor.dims)
        elif isinstance(value := parts.feeds.get(name), np.ndarray):
            found[name] = value.dtype, value.shape
    return found


def _holds_sizes(dtype: np.dtype, shape: Shape) -> bool:
    return dtype == np.int64 and len(shape) <= 1 and math.prod(shape) <= MAX_RANK


def cropped(parts: Parts, crop: Crop, reference: str) -> Parts | None:
    """Crops inputs and weights. None unless `reference` runs the result; another one may be too lenient."""
    old, written = shapes(parts), [name for node in parts.nodes for name in node.output if name]
    sizes = crop.sizes(old)
    if _starts_a_run_time_broadcast(parts, old, crop.shapes):
        return None
    if any(True for node in parts.nodes for _ in graphs.subgraphs(node)):
        # A body declares its own types, which can only follow a size that changes everywhere.
        if any(tuple(sizes.get(size, size) for size in old[name]) != crop.shapes[name] for name in old):
            return None
        parts = _retyped(parts, lambda type_: types.with_sizes(type_, sizes))
    arrays = {
        name: np.array(array[crop.window(name, old[name])], order="C")
        for name in old
        if crop.shapes[name] != old[name] and (array := parts.array(name)) is not None
    }
    plain = parts.with_arrays(arrays, constant=arrays.keys() & parts.constants.keys())
    for candidate in (plain, _with_integers_adjusted(plain, sizes)):
        answer = candidate.answer(written) if candidate else None
        if candidate is None or answer is None or answer.reference != reference:
            continue
        if any(isinstance(value, np.ndarray) and not value.size for value in answer.outputs):
            continue
        model = candidate.model(dict(zip(written, answer.outputs, strict=True)))
        return model and replace(candidate, types=graphs.types_in(model.graph))
    return None


def _starts_a_run_time_broadcast(parts: Parts, old: Mapping[str, Shape], new: Mapping[str, Shape]) -> bool:
    """Whether a dynamic size becomes 1 while one that was equal to it does not.

    Many importers get that wrong in any op, which would swap the fault being followed for another.
    """
    ones, others = set(), set()
    for name, shape in old.items():
        type_ = parts.types.get(name)
        declared = type_.tensor_type.shape.dim if type_ else ()
        dynamic = {axis for axis, dim in enumerate(declared) if not dim.HasField("dim_value")}
        for axis, (before, after) in enumerate(zip(shape, new[name], strict=True)):
            if after != 1:
                others.add(before)
            elif axis in dynamic:
                ones.add(before)
    return not ones.isdisjoint(others)


def _with_integers_adjusted(parts: Parts, sizes: Mapping[int, int]) -> Parts | None:
    """Shapes and attributes that state an old size get the new one, and indices are brought into range."""
    if any(node.op_type in ("Div", "Mod") and _is_integer(parts, node) for node in parts.nodes):
        return None  # a new zero could end this process, in which the reference runs
    arrays = {}
    for name, (dtype, shape) in _tensors(parts).items():
        if dtype in (np.int32, np.int64) and (array := parts.array(name)) is not None:
            if _holds_sizes(dtype, shape) and sizes.keys() & set(array.flat):
                arrays[name] = np.array([sizes.get(n, n) for n in array.flat], dtype).reshape(shape)
            elif not _holds_sizes(dtype, shape) and array.size and array.max() >= min(sizes.values()) > 1:
                arrays[name] = np.asarray(array % min(sizes.values()))
    nodes = [graphs.copied(node) for node in parts.nodes]
    for attribute in (a for node in nodes for a in node.attribute if a.name in _SIZE_ATTRIBUTES):
        attribute.ints[:] = [sizes.get(size, size) for size in attribute.ints]
        if attribute.i in sizes:
            attribute.i = sizes[attribute.i]
    if not arrays and nodes == list(parts.nodes):
        return None
    return replace(parts, nodes=nodes).with_arrays(arrays, constant=arrays.keys() & parts.constants.keys())


def _is_integer(parts: Parts, node: onnx.NodeProto) -> bool:
    return "float" not in types.describe(parts.types.get(node.output[0]))


def _retyped(parts: Parts, change: Callable[[onnx.TypeProto], onnx.TypeProto]) -> Parts:
    nodes = [graphs.copied(node) for node in parts.nodes]
    for graph in (graph for node in graphs.nested_nodes(nodes) for graph in graphs.subgraphs(node)):
        for info in (*graph.input, *graph.value_info, *graph.output):
            if graphs.declared_shape(info.type):
                info.type.CopyFrom(change(info.type))
    return replace(parts, nodes=nodes, types={name: change(type_) for name, type_ in parts.types.items()})
