"""Runs one node on both references, and accepts it only if they agree."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper

from harness.cases.generated.onnx.numbers import as_real, kind_of, name_of
from harness.core.case import Data, Tolerance
from harness.core.compare import compare
from harness.formats.onnx import graphs, schemas
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import evaluator_fault, onnx_evaluator, references
from harness.formats.onnx.values import numpy_dtype, to_data

RUNTIME, EVALUATOR = "onnxruntime", "onnx.reference"
Feeds: TypeAlias = Mapping[str, Data]
# What onnxruntime is given for a type that it has no kernel for. Each holds the drawn values exactly.
_STAND_INS = {"float": ("float32",), "complex": ("float32",), "bool": ("int64", "float32"), "string": ()}
_FOR_INTEGERS = ("int64", "int32", "uint64", "uint8", "float64", "float32")
# The two compute 16-bit floats in different ways, and one of them rounds at every step.
_LOOSE = {"float16": 4e-3, "bfloat16": 3e-2}
_NEWER_OPSET = 19


class Rejected(Exception):
    """The node is invalid, or its right outputs are in doubt. Its text is a reason to count by."""


@dataclass(frozen=True)
class Agreed:
    outputs: list[Data]
    engines: frozenset[str]  # those that run the node as it is
    run: Callable[[Feeds], list[Data]]  # on other values of the same types


def type_of(data: Data, dtype: str = "float32") -> onnx.TypeProto:
    """`dtype` is for an empty sequence."""
    if isinstance(data, list):
        inner = type_of(data[0] if data else np.zeros((), dtype))
        inner.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(inner)
    array = np.asarray(data)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def model_of(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", opset)]
    return onnx.ModelProto(
        ir_version=max(helper.find_min_ir_version_for(opsets), 7), opset_import=opsets, graph=graph
    )


def agree(
    node: onnx.NodeProto, feeds: Feeds, constants: Mapping[str, np.ndarray], opset: int, own: str
) -> Agreed:
    """`own` is the op's dtype, for which onnxruntime may get another. Raises Rejected."""
    model = _checked(node, feeds, constants, opset)
    run, ours, as_it_is = _evaluated(model, feeds)
    theirs, stand_in, native = _runtime_outputs(model, node, feeds, constants, own)
    if native and not _is_as_declared(ours, model):
        # The evaluator widens some integers, and stacks a loop's outputs without their new axis.
        ours, as_it_is = list(map(_in_form_of, ours, theirs)), False
    if not _is_as_declared(ours, model):
        raise Rejected("shape inference disagrees")
    if not _same(theirs, ours, stand_in, own):
        raise Rejected("the references disagree")
    return Agreed(theirs if native else ours, frozenset([RUNTIME] * native + [EVALUATOR] * as_it_is), run)


def _single(node: onnx.NodeProto, feeds: Feeds, constants: Mapping[str, Any], opset: int) -> onnx.ModelProto:
    inputs = [helper.make_value_info(name, type_of(data)) for name, data in feeds.items()]
    stored = [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    return model_of(helper.make_graph([node], "node", inputs, outputs, stored), opset)


def _checked(node: onnx.NodeProto, feeds: Feeds, constants: Mapping[str, Any], opset: int) -> onnx.ModelProto:
    """With the outputs' types as ONNX infers them."""
    try:
        model = _single(node, feeds, constants, opset)
        return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise Rejected("not valid") from error


def _evaluated(
    model: onnx.ModelProto, feeds: Feeds
) -> tuple[Callable[[Feeds], list[Data]], list[Data], bool]:
    """A way to run it, its outputs, and whether the evaluator took it as it is.

    An old version that the evaluator lacks or gets wrong is converted to a newer one.
    """
    old, errors = graphs.opsets(model)["ai.onnx"] < _NEWER_OPSET, []
    faulty = bool(evaluator_fault(model))
    for convert in [True] if old and faulty else [False, True][: 1 + old]:
        try:
            newer = onnx.version_converter.convert_version(model, _NEWER_OPSET) if convert else model
            run = partial(_evaluate, onnx_evaluator(newer))
            return run, run(feeds), not (convert or faulty)
        except Exception as error:  # each op has errors of its own
            errors.append(error)
    raise Rejected(f"{EVALUATOR} fails") from ExceptionGroup("", errors)


def _evaluate(evaluator: Any, feeds: Feeds) -> list[Data]:
    """On copies, as some of its ops write in place."""
    return list(map(to_data, evaluator.run(None, copy.deepcopy(dict(feeds)))))


def _in_form_of(data: Data, other: Data) -> Data:
    if isinstance(data, np.ndarray) and isinstance(other, np.ndarray) and data.size == other.size:
        return data.astype(other.dtype).reshape(other.shape)
    return data


def _is_as_declared(outputs: Sequence[Data], model: onnx.ModelProto) -> bool:
    def fits(data: Data, declared: onnx.TypeProto) -> bool:
        elem_type, shape = declared.tensor_type.elem_type, graphs.declared_shape(declared)
        if not isinstance(data, np.ndarray) or not elem_type:
            return not elem_type
        sizes = zip(shape or (), data.shape, strict=False)
        return (
            data.dtype == numpy_dtype(elem_type)
            and (shape is None or len(shape) == data.ndim)
            and all(size == got for size, got in sizes if isinstance(size, int))
        )

    infos = model.graph.output
    return len(outputs) == len(infos) and all(map(fits, outputs, (info.type for info in infos)))


def _runtime_outputs(
    model: onnx.ModelProto, node: onnx.NodeProto, feeds: Feeds, constants: Mapping[str, np.ndarray], own: str
) -> tuple[list[Data], str, bool]:
    """Its outputs, the dtype that stood in for `own`, and whether it took the node as it is.

    Where it has no kernel for the op's newest version, it gets the one before, which has fewer dtypes.
    """
    opset, errors = graphs.opsets(model)["ai.onnx"], []
    older = [each.since_version for each in schemas.versions(node.op_type) if each.since_version <= opset][
        -2:-1
    ]
    opsets = [opset, *(max(version, _NEWER_OPSET) for version in older if opset > _NEWER_OPSET)]
    for version, stand_in in itertools.product(opsets, ("", *_STAND_INS.get(kind_of(own), _FOR_INTEGERS))):
        try:
            given = {name: _retyped(data, own, stand_in) for name, data in feeds.items()}
            if not (native := version == opset and not stand_in):
                stored = {name: _retyped(array, own, stand_in) for name, array in constants.items()}
                model = _single(
                    _retyped_node(node, own, stand_in) if stand_in else node, given, stored, version
                )
            runtime = next(each for each in references(OnnxModel(model)) if each.name == RUNTIME)
            return list(runtime.run(list(given.values()))), stand_in, native
        except Exception as error:  # it has exception types of its own
            errors.append(error)
    raise Rejected(f"{RUNTIME} fails") from ExceptionGroup("", errors)


def _retyped_node(node: onnx.NodeProto, own: str, stand_in: str) -> onnx.NodeProto:
    """With the stand-in in its constants and in what its bodies declare."""
    node, new = graphs.copied(node), helper.np_dtype_to_tensor_dtype(np.dtype(stand_in))
    for attribute in (attribute for inner in graphs.nested_nodes([node]) for attribute in inner.attribute):
        if attribute.HasField("t"):
            array = np.asarray(_retyped(onnx.numpy_helper.to_array(attribute.t), own, stand_in))
            attribute.t.CopyFrom(onnx.numpy_helper.from_array(array))
        for declared in (info.type.tensor_type for info in (*attribute.g.input, *attribute.g.output)):
            declared.elem_type = new if schemas.dtype_name(declared.elem_type) == own else declared.elem_type
    return node


def _retyped(data: Data, own: str, stand_in: str) -> Data:
    if isinstance(data, list):
        return [np.asarray(_retyped(item, own, stand_in)) for item in data]
    if not stand_in or data is None or name_of(data) != own:
        return data
    changed = _as(data, stand_in)
    if kind_of(own) in ("int", "uint") and not np.array_equal(as_real(changed), as_real(data)):
        raise Rejected("the stand-in does not hold the values")
    return changed


def _as(array: np.ndarray, stand_in: str) -> np.ndarray:
    """The ops that take complex numbers are linear, so a mix of both parts checks them."""
    return np.asarray(array.real + array.imag / 2 if array.dtype.kind == "c" else array).astype(stand_in)


def _same(theirs: Sequence[Data], ours: Sequence[Data], stand_in: str, own: str) -> bool:
    def matches(one: Data, other: Data) -> bool:
        if isinstance(one, list) and isinstance(other, list):
            return len(one) == len(other) and all(map(matches, one, other))
        if not (isinstance(one, np.ndarray) and isinstance(other, np.ndarray)):
            return False
        rtol = _LOOSE.get(name_of(other))
        if stand_in and name_of(other) == own and name_of(one) == stand_in:
            if kind_of(own) in ("float", "complex"):
                other = _as(other, stand_in)
            else:
                one, other = as_real(one), as_real(other)
        scale = float(np.sqrt(np.mean(np.square(as_real(other))))) if rtol and other.size else 0.0
        tolerance = Tolerance(rtol, rtol * scale, "16 bits") if rtol and np.isfinite(scale) else None
        return compare([one], [other], tolerance).ok

    return len(theirs) == len(ours) and all(map(matches, theirs, ours))
