"""Variants of a case: the same computation, declared as real models declare it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx

from harness.core.case import DataSet, Subject
from harness.core.errors import SkipCase
from harness.formats.onnx import graphs, retype
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.shape_like import shape_like_inputs, shape_like_values

_UNCHANGED = {
    "dynamic": "the case has no fixed dimension to make symbolic",
    "constant": "the case has no shape-like input to make constant",
}


def applies(model: onnx.ModelProto, variant: str) -> bool:
    """False where the variant would be the case itself again, or would break an op's schema."""
    if variant == "dynamic":
        return any(dim.HasField("dim_value") for _, dim in _data_dims(model))
    if variant == "constant":
        return bool(shape_like_inputs(model))
    return bool(retype.values_to_retype(model, variant))


def derive(subject: Subject, model: OnnxModel, variant: str) -> Subject:
    if not applies(model.proto, variant):
        raise SkipCase(
            _UNCHANGED.get(variant, f"the case is in {variant} already, or its ops do not allow it")
        )
    if variant == "dynamic":
        return replace(subject, model=OnnxModel(_dynamic(model.proto), model.path))
    if variant == "constant":
        return _constant(subject, model)
    return retype.retyped(subject, model, variant)


def _dims(type_proto: onnx.TypeProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(graphs.tensor_type(type_proto).tensor_type.shape.dim)


def _data_dims(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorShapeProto.Dimension]]:
    """The dimensions of the data inputs and the outputs, each with a symbol of its own."""
    kept = shape_like_inputs(model)
    for role, values in (("in", graphs.runtime_inputs(model.graph)), ("out", model.graph.output)):
        for index, value in enumerate(values):
            if value.name not in kept:
                yield from ((f"{role}{index}_{axis}", dim) for axis, dim in enumerate(_dims(value.type)))


def _dynamic(original: onnx.ModelProto) -> onnx.ModelProto:
    model = graphs.copied(original)
    for symbol, dim in _data_dims(model):
        dim.dim_param = symbol
    kept = shape_like_values(model)
    for function in model.functions:
        del function.value_info[:]
    del model.graph.value_info[:]
    for node in graphs.all_nodes(model):
        # A loop's counter and conditions are single elements whatever the data.
        inputs, outputs = (2, 1) if graphs.op_name(node) == "Loop" else (0, 0)
        for graph in graphs.subgraphs(node):
            del graph.value_info[:]
            for value in (*graph.input[inputs:], *graph.output[outputs:]):
                for dim in _dims(value.type) if value.name not in kept else ():
                    dim.Clear()
    return model


def _constant(subject: Subject, original: OnnxModel) -> Subject:
    """Turns shape-like inputs into constants, with the first data set's values.

    Data sets with other values are dropped.
    """
    model = graphs.copied(original.proto)
    names = [value.name for value in graphs.runtime_inputs(model.graph)]
    first = subject.data_sets[0].inputs
    frozen = {names.index(name): np.asarray(first[names.index(name)]) for name in shape_like_inputs(model)}
    for index, array in frozen.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, names[index]))
        model.graph.input.remove(next(value for value in model.graph.input if value.name == names[index]))
    model.ir_version = max(model.ir_version, 4)  # before that, every initializer had to be an input too
    data_sets = [
        DataSet([value for index, value in enumerate(data.inputs) if index not in frozen], data.expected)
        for data in subject.data_sets
        if all(np.array_equal(np.asarray(data.inputs[index]), array) for index, array in frozen.items())
    ]
    return replace(subject, model=OnnxModel(model, original.path), data_sets=data_sets)
