"""A manifest's ONNX model, with the inputs that the manifest describes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from harness.cases.models.drawing import draw
from harness.cases.models.manifest import Entry
from harness.cases.models.precision import onnx_in
from harness.core.case import Data, DataSet, Subject, Tolerance
from harness.core.errors import LoadError
from harness.core.options import CaseOptions
from harness.core.schema import suggest
from harness.formats.onnx import graphs, inputs
from harness.formats.onnx.decoders import find_decoder
from harness.formats.onnx.folders import read_case_folder
from harness.formats.onnx.input_sizes import free_symbols, symbolic_shape
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.reading import open_model
from harness.formats.onnx.subject import complete


def load_onnx(
    path: Path, entry: Entry, options: CaseOptions, tolerance: Tolerance | None, precision: str
) -> Subject:
    stored = read_case_folder(path) if path.is_dir() else Subject(open_model(path), ())
    assert isinstance(stored.model, OnnxModel)
    model = stored.model
    if precision != "float32":  # its stored outputs are those of another model
        model = onnx_in(model, precision)
        stored = Subject(model, [DataSet(_as_declared(data.inputs, model)) for data in stored.data_sets])
    proto = model.proto
    _check_names(proto, entry, str(path))
    sized = replace(options, dims={name: pair[0] for name, pair in entry.sizes.items()} | options.dims)
    if not (entry.inputs or stored.data_sets) and find_decoder(proto, sized):
        options = sized
    elif entry.inputs or entry.sizes:
        drawn = [_data_set(proto, entry, options, number, str(path)) for number in range(2)]
        stored, options = replace(stored, data_sets=drawn), CaseOptions()
    subject = complete(stored, options, "", tolerance, str(path))
    return replace(subject, property_check=None) if entry.deterministic else subject


def _as_declared(values: Sequence[Data], model: OnnxModel) -> list[Data]:
    types = (info.type.tensor_type.elem_type for info in graphs.runtime_inputs(model.proto.graph))
    return [
        np.asarray(value, np.float16) if type_ == onnx.TensorProto.FLOAT16 else value
        for value, type_ in zip(values, types, strict=True)
    ]


def _check_names(proto: onnx.ModelProto, entry: Entry, where: str) -> None:
    declared = [value.name for value in graphs.runtime_inputs(proto.graph)]
    for kind, named, known in (("input", entry.inputs, declared), ("size", entry.sizes, free_symbols(proto))):
        if unknown := [name for name in named if name not in known]:
            hint = suggest(unknown[0], known) or f"; its {kind}s are {', '.join(known) or 'none'}"
            raise LoadError(f"{where}: has no {kind} '{unknown[0]}', which the manifest names{hint}")


def _data_set(proto: onnx.ModelProto, entry: Entry, options: CaseOptions, number: int, where: str) -> DataSet:
    """Makes inputs from the command line, else from the manifest, else from what the graph implies."""
    declared, symbols = graphs.runtime_inputs(proto.graph), free_symbols(proto)
    settled = {dim for v in declared if v.name in options.inputs for dim in symbolic_shape(v) or ()}
    dims = {name: pair[number] for name, pair in entry.sizes.items() if name not in settled}
    dims |= {name: size for name, size in options.dims.items() if name in symbols}
    chosen = replace(options, dims=dims, seed=2 * options.seed + number)
    values = list(inputs.data_sets(proto, (), chosen, where)[0][0].inputs)
    sizes = {
        dim: size
        for info, value in zip(declared, values, strict=True)
        if isinstance(value, np.ndarray)
        for dim, size in zip(symbolic_shape(info) or (), value.shape, strict=False)
        if isinstance(dim, str)
    }
    for index, (info, value) in enumerate(zip(declared, values, strict=True)):
        if (spec := entry.inputs.get(info.name)) and info.name not in options.inputs:
            if not isinstance(value, np.ndarray):
                raise LoadError(f"{where}: the manifest can describe only tensors, and '{info.name}' is none")
            values[index] = draw(info.name, spec, value.shape, value.dtype, sizes, (options.seed, number))
    return DataSet(values)
