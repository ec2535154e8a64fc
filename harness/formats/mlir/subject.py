"""From the files of an MLIR case to all that the pipeline needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.core.case import Data, DataSet, Subject, Tolerance
from harness.core.errors import LoadError
from harness.core.options import CaseOptions, mark_used
from harness.formats.mlir import editing, weights
from harness.formats.mlir.arrays import fitted, with_dtype
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.folders import Stored, archives_beside, read_case_folder
from harness.formats.mlir.handles import TORCH_OPS_FILE
from harness.formats.mlir.inputs import Inputs
from harness.formats.mlir.model import MlirModel
from harness.formats.mlir.reading import checked_module, read_source
from harness.formats.mlir.references import Paths
from harness.formats.mlir.signature import Signature, argument_names, choose_entry, outline, signature_of
from harness.formats.mlir.torch_onnx import as_onnx
from harness.formats.mlir.torch_ops import read_torch_ops_folder
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.values import check_inputs, numpy_dtype

_NODE_TOLERANCE = Tolerance(
    rtol=1e-3, atol=1e-7
)  # torch-onnx folders are onnx's node cases, with its outputs


def read_stored(path: Path, options: CaseOptions) -> Subject:
    """The model, with the data that its files hold. Torch-onnx MLIR gives an ONNX model."""
    reader = read_torch_ops_folder if (path / TORCH_OPS_FILE).is_file() else read_case_folder
    for option, given in (("--entry", options.entry), ("--parameters", options.parameters)):
        if given:
            mark_used(option)
    stored = reader(path) if path.is_dir() else Stored(path)
    if options.entry and stored.entry not in ("", options.entry):  # the data is for another function
        stored = Stored(stored.module, parameters=stored.parameters)
    text = read_source(stored.module)
    archives = _archives(text, options.parameters or stored.parameters, path)
    text, remarks, problem = weights.with_seeded_values(text, options.seed, parameters_too=not archives)
    if remarks and any(data.expected is not None for data in stored.data_sets):
        stored = replace(
            stored, data_sets=[DataSet(data.inputs) for data in stored.data_sets], tolerance=None
        )
        remarks.append("its stored outputs are not used, as they need the constants that are missing")
    known = checked_module(text, stored.module)
    module = outline(text) if known is None else known
    entry = choose_entry(module, options.entry or stored.entry, stored.module)
    remarks += stored.remarks
    if known is not None and (graph := as_onnx(known, text, stored.module)):
        data_sets = [_for_onnx(data, graph, stored.where) for data in stored.data_sets]
        return Subject(graph, data_sets, tolerance=_NODE_TOLERANCE if data_sets else None, remarks=remarks)
    signature = signature_of(module, entry)
    data_sets = [] if problem else [_for_function(data, signature, stored.where) for data in stored.data_sets]
    model = MlirModel(text, entry, archives)
    return Subject(model, data_sets, tolerance=stored.tolerance, remarks=remarks, nothing_to_compare=problem)


def complete(stored: Subject, options: CaseOptions, where: str) -> Subject:
    """Adds the inputs that are not stored, and the references."""
    model = stored.model
    assert isinstance(model, MlirModel)
    known = checked_module(model.text, where)
    module = outline(model.text) if known is None else known
    signature, ops = signature_of(module, model.entry), [] if known is None else editing.op_names(module)
    subject = replace(stored, ops=sorted(ops), is_ir=True)
    if subject.nothing_to_compare:
        return subject
    paths = Paths(model, signature)
    inputs = Inputs(module, signature, argument_names(model.text, signature.entry), options, where)
    mutable = any(text.startswith("!torch.tensor") for text in signature.arguments)
    return replace(
        subject,
        data_sets=inputs.data_sets(stored.data_sets, paths),
        references=paths.references(ops),
        remarks=[*stored.remarks, *(["what it writes to its arguments is not compared"] if mutable else [])],
        nothing_to_compare=_no_results(signature),
    )


def _no_results(signature: Signature) -> str:
    unread = (text for text in signature.results if not value_type(text) and text != "!hal.buffer_view")
    if text := next((text for text in unread if "*" not in text), ""):
        return f"a result of type {text} cannot be read"
    return "" if signature.results else "its entry function returns nothing to compare"


def _archives(text: str, given: weights.Archives, path: Path) -> tuple[tuple[str, Path], ...]:
    """An archive that is given without a scope serves each scope that has none of its own."""
    if not weights.has_parameters(text):
        return ()
    given = given or [("", file) for file in archives_beside(path)]
    scoped = [(scope, file) for scope, file in given if scope]
    others = [scope for scope in weights.scopes_in(text) if scope not in dict(scoped)]
    archives = (*scoped, *((scope, file) for own, file in given if not own for scope in others))
    if archives:
        weights.check_parameters(text, archives)
    return archives


def _check_count(values: Sequence[Data], declared: Sequence[object], kind: str, where: object) -> None:
    if len(values) != len(declared):
        raise LoadError(f"{where}: gives {len(values)} values where the model has {len(declared)} {kind}s")


def _for_function(data: DataSet, signature: Signature, where: object) -> DataSet:
    def checked(values: Sequence[Data], types: Sequence[str], kind: str) -> list[Data]:
        _check_count(values, types, kind, where)
        return [fitted(np.asarray(x), types[i], f"{where}, {kind} {i}") for i, x in enumerate(values)]

    inputs = checked(data.inputs, signature.arguments, "input")
    return DataSet(inputs, data.expected and checked(data.expected, signature.results, "output"))


def _for_onnx(data: DataSet, model: OnnxModel, where: object) -> DataSet:
    def signed(values: Sequence[Data], kind: str) -> list[Data]:
        declared = [value.type.tensor_type.elem_type for value in getattr(model.proto.graph, kind)]
        _check_count(values, declared, kind, where)
        pairs = zip(map(np.asarray, values), declared, strict=True)
        return [with_dtype(array, numpy_dtype(code)) if code else array for array, code in pairs]

    inputs = signed(data.inputs, "input")
    check_inputs(inputs, model.proto.graph.input, str(where))
    return DataSet(inputs, data.expected and signed(data.expected, "output"))
