"""The dtype variants: a case in another element type that its ops' schemas allow.

No outputs are stored for these, and the references are seldom tested on rare types. So a reference is used
only if it agrees with the original model, run on the same numbers by one that reproduces the stored outputs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx

from harness.core.case import Data, DataSet, Reference, Subject, Tolerance
from harness.core.compare import compare
from harness.core.dtypes import BY_NAME
from harness.core.errors import SkipCase
from harness.core.options import DTYPE_VARIANTS
from harness.formats.onnx import graphs
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.randomness import random_nodes
from harness.formats.onnx.references import references
from harness.formats.onnx.shape_like import POSITIONS
from harness.formats.onnx.values import numpy_dtype

_DTYPES = {name: BY_NAME[name].numpy for name in DTYPE_VARIANTS}
_CODES = {name: onnx.helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in _DTYPES.items()}
_UNCONFIRMED = Tolerance(1e-4, None, "the reference is confirmed only to float32 precision")


def values_to_retype(model: onnx.ModelProto, dtype: str) -> set[str]:
    """The first numeric input and every value that schemas tie to its type. Empty if they cannot change."""
    first = _first_numeric_input(model)
    if first is None or first.type.tensor_type.elem_type == _CODES[dtype]:
        return set()
    groups = _type_groups(model)
    if groups is None:
        return set()
    wanted = f"tensor({onnx.TensorProto.DataType.Name(_CODES[dtype]).lower()})"
    tied = {first.name}
    while touched := [group for group in groups if not tied.isdisjoint(group[0])]:
        if any(wanted not in allowed for _, allowed in touched):
            return set()
        groups = [group for group in groups if tied.isdisjoint(group[0])]
        tied.update(*(names for names, _ in touched))
    return tied


def _first_numeric_input(model: onnx.ModelProto) -> onnx.ValueInfoProto | None:
    inputs = graphs.runtime_inputs(model.graph)
    return next((value for value in inputs if value.type.tensor_type.elem_type in _CODES.values()), None)


@functools.cache
def _signature(op: str, version: int, domain: str) -> list[list[tuple[str, frozenset[str]]]]:
    """The type variable and allowed types of each input, and of each output."""
    schema = onnx.defs.get_schema(op, version, domain)
    return [[(p.type_str, frozenset(p.types)) for p in side] for side in (schema.inputs, schema.outputs)]


def _type_groups(model: onnx.ModelProto) -> list[tuple[set[str], frozenset[str]]] | None:
    """Values that must share a type, with the types allowed. None where the schemas do not tell."""
    versions = graphs.opsets(model)
    groups: list[tuple[set[str], frozenset[str]]] = []
    for node in model.graph.node:
        if node.op_type == "BitCast" or any(graphs.subgraphs(node)):
            return None
        try:
            inputs, outputs = _signature(node.op_type, versions.get(node.domain or "ai.onnx", 1), node.domain)
        except onnx.defs.SchemaError:
            return None
        by_variable: dict[str, tuple[set[str], frozenset[str]]] = {}
        for names, formals in ((node.input, inputs), (node.output, outputs)):
            for index, name in enumerate(names if formals else ()):
                variable, allowed = formals[min(index, len(formals) - 1)]
                set_by_attribute = formals is outputs and variable not in by_variable
                if set_by_attribute and not _is_tensor_constant(node):
                    allowed = frozenset()
                if name:
                    by_variable.setdefault(variable, (set(), allowed))[0].add(name)
        groups += by_variable.values()
    return None if random_nodes(model) else groups


def _is_tensor_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and [a.name for a in node.attribute] == ["value"]


def retyped(subject: Subject, original: OnnxModel, dtype: str) -> Subject:
    tied, target = values_to_retype(original.proto, dtype), _DTYPES[dtype]
    first = _first_numeric_input(original.proto)
    assert first is not None
    source = numpy_dtype(first.type.tensor_type.elem_type)
    # Counts and positions keep their size; data is scaled, or most of it would round to 0 as an integer.
    counts = {
        node.input[index]
        for node in original.proto.graph.node
        for index in POSITIONS.get(node.op_type, ())
        if index < len(node.input)
    }

    def converted(name: str, value: np.ndarray) -> np.ndarray:
        return _convert(value, target, scale=name not in counts)

    model = _with_type(original, tied, target, converted)
    twin = _with_type(original, tied, source, lambda name, value: converted(name, value).astype(source))
    names = [value.name for value in graphs.runtime_inputs(original.proto.graph)]
    inputs = [
        converted(name, np.asarray(value)) if name in tied else value
        for name, value in zip(names, subject.data_sets[0].inputs, strict=True)
    ]
    outputs = [value.name for value in original.proto.graph.output]
    baseline = references(twin)[_trusted_engine(subject, original)]

    def run_as_original(values: Sequence[Data]) -> list[Data]:
        return _cast(baseline.run(_cast(values, names, tied, source)), outputs, tied, target)

    wide = Reference(f"{baseline.name} in {source}", run_as_original)
    reference, tolerance = _confirmed(model, inputs, wide, source, target)
    return replace(
        subject, model=model, data_sets=[DataSet(inputs)], references=[reference], tolerance=tolerance
    )


def _convert(value: np.ndarray, dtype: np.dtype, *, scale: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        if dtype.kind not in "iu":
            return value.astype(dtype)
        numbers = np.nan_to_num(value.astype(np.float64))
        if scale and (numbers != np.round(numbers)).any():
            numbers = np.sign(numbers) * np.ceil(np.abs(numbers) * 4)
        limit = min(np.iinfo(dtype).max, 2**24)  # what every float32 reference holds exactly
        return np.asarray(np.clip(np.abs(numbers) if dtype.kind == "u" else numbers, -limit, limit), dtype)


def _cast(values: Sequence[Data], names: Sequence[str], tied: set[str], dtype: np.dtype) -> list[Data]:
    result = list(values)
    for index, name in enumerate(names):
        if name in tied:
            array = np.asarray(values[index])
            if dtype.kind in "iu":
                limits, numbers = np.iinfo(dtype), array.astype(np.float64)
                if not ((limits.min <= numbers) & (numbers <= limits.max)).all():
                    raise SkipCase(f"the case's numbers do not fit in {dtype}")
            with np.errstate(all="ignore"):
                result[index] = array.astype(dtype)
    return result


def _with_type(
    original: OnnxModel, tied: set[str], dtype: np.dtype, convert: Callable[[str, np.ndarray], np.ndarray]
) -> OnnxModel:
    model = graphs.copied(original.proto)
    graph, folder = model.graph, str(original.path.parent) if original.path else ""
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.name in tied:
            value.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    constants = [(tensor.name, tensor) for tensor in graph.initializer]
    constants += [(node.output[0], node.attribute[0].t) for node in graph.node if _is_tensor_constant(node)]
    for name, tensor in constants:
        if name in tied:
            array = convert(name, onnx.numpy_helper.to_array(tensor, folder))
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        raise SkipCase(f"the model is not valid in {dtype}: {error}") from None
    return OnnxModel(model, original.path)


def _attempt(reference: Reference, inputs: Sequence[Data]) -> Sequence[Data] | None:
    try:
        return reference.run(inputs)
    except SkipCase:
        raise
    except Exception:  # each engine has exception types of its own
        return None


def _trusted_engine(subject: Subject, original: OnnxModel) -> int:
    stored = subject.data_sets[0]
    for index, reference in enumerate(references(original)):
        outputs = _attempt(reference, stored.inputs)
        if outputs is not None and (
            stored.expected is None or compare(outputs, stored.expected, subject.tolerance).ok
        ):
            return index
    raise SkipCase("no reference reproduces the case's own outputs, so none is trusted on other dtypes")


def _confirmed(
    model: OnnxModel, inputs: Sequence[Data], wide: Reference, source: np.dtype, target: np.dtype
) -> tuple[Reference, Tolerance | None]:
    """The reference for the retyped model, and the tolerance to which it is known to be right."""
    baseline = _attempt(wide, inputs)
    if baseline is None:
        raise SkipCase(f"the reference rejects the case's inputs once they are rounded to {target}")
    narrower_float = target.name in ("float16", "bfloat16") and source.name in ("float32", "float64")
    one_op = sum(node.op_type != "Constant" for node in model.proto.graph.node) == 1
    if narrower_float and one_op and all(np.asarray(output).dtype == target for output in baseline):
        return wide, None  # one op, computed wide and rounded once, is the definition of right
    coarse = (
        Tolerance(2e-2 if source.itemsize == 2 else 1e-4, 1e-6) if source.itemsize < target.itemsize else None
    )
    agreeing = [
        (reference, outputs)
        for reference in references(model)
        if (outputs := _attempt(reference, inputs)) is not None and compare(outputs, baseline, coarse).ok
    ]
    if not agreeing:
        raise SkipCase(f"no reference in {target} agrees with the result in {source}")
    if narrower_float:
        return wide, None
    (reference, outputs), others = agreeing[0], [baseline, *(outputs for _, outputs in agreeing[1:])]
    exact = target != np.float64 or any(compare(other, outputs, None).ok for other in others)
    return reference, None if exact else _UNCONFIRMED
