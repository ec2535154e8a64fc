"""Lowers an ONNX model to a module with one function, `main`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path

import onnx

from harness.lowering.core.builder import Builder
from harness.lowering.core.dtypes import bool_, int64, uint8
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refusal, Refuse, Unsupported, blame
from harness.lowering.lowered import Entry, Lowered
from harness.lowering.onnx import protos
from harness.lowering.onnx.graph import Frame
from harness.lowering.onnx.strings import Elements, Map, Strings
from harness.lowering.onnx.support import local_functions, onnx_op_support
from harness.lowering.onnx.values import Optional, PackedSequence, Value, tensors_of
from harness.lowering.profile import Profile
from harness.lowering.signature import (
    MAX_RANK,
    MapSlot,
    OptionalSlot,
    SequenceSlot,
    Signature,
    Slot,
    StringSlot,
    TensorSlot,
)

OLDEST_OPSET = 7  # the first with NumPy's broadcasting


def lower_onnx(
    model: onnx.ModelProto, *, base_dir: Path | None = None, profile: Profile | None = None
) -> Lowered:
    """`base_dir` holds the model's external data. Raises `Unsupported`, `InvalidModel` or `LoweringError`."""
    model = _upgraded(model)
    if missing := [use for use in onnx_op_support(model) if use.how == "none"]:
        raise Unsupported([Refusal(use.op, use.first_node, use.reason, use.count) for use in missing])
    graph = model.graph
    with Builder(profile or Profile()).active() as builder, blame("", ""):
        entry = Entry(builder)
        frame = Frame(protos.opsets_of(model), local_functions(model), base_dir).enter(graph)
        inputs = []
        for info in graph.input:
            if info.name not in frame.values:
                with blame("graph input", info.name), builder.location(info.name, "input"):
                    inputs.append(_argument(entry, info.type))
                frame.values[info.name] = inputs[-1]
        outputs = frame.run(graph.node, [info.name for info in graph.output])
        signature = Signature(tuple(map(_slot, inputs)), tuple(map(_slot, outputs)))
        return entry.finish(tensors_of(outputs), signature)


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = protos.opsets_of(model).get("", OLDEST_OPSET)
    if opset >= OLDEST_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except Exception as error:
        reason = f"onnx's version converter cannot bring it to opset {OLDEST_OPSET}: {error}"
        raise Unsupported([Refusal(f"opset {opset}", model.graph.name, reason)]) from error


def _argument(entry: Entry, type_: onnx.TypeProto) -> Value:
    match type_.WhichOneof("value"):
        case "tensor_type":
            if (shape := protos.declared_shape(type_)) is None:
                raise Refuse("its rank is not declared: give it a shape, in which any size may be left open")
            return _elements(entry, shape, type_.tensor_type.elem_type)
        case "map_type" if type_.map_type.value_type.HasField("tensor_type"):
            codes, length = (
                (type_.map_type.key_type, type_.map_type.value_type.tensor_type.elem_type),
                object(),
            )
            return Map(*(_elements(entry, [length], code) for code in codes))
        case "sequence_type" if type_.sequence_type.elem_type.HasField("tensor_type"):
            item = type_.sequence_type.elem_type
            shape = protos.declared_shape(item)
            form = None if shape is None else tuple(dim if isinstance(dim, int) else None for dim in shape)
            elements = entry.argument([None], protos.dtype_of(item.tensor_type.elem_type))
            return PackedSequence(elements, entry.argument([None, MAX_RANK], int64), frozenset([form]))
        case "optional_type":
            # Sizes that are tied to those of other inputs cannot hold for the stand-in of an absent value.
            inner = onnx.TypeProto()
            inner.CopyFrom(type_.optional_type.elem_type)
            for dim in inner.tensor_type.shape.dim if inner.HasField("tensor_type") else ():
                dim.ClearField("dim_param")
            present, content = entry.argument([], bool_), _argument(entry, inner)
            if not isinstance(content, Optional | Strings | Map):
                return Optional(present, content)
    raise Refuse("only tensors, maps, and sequences and optionals of numeric tensors are supported")


def _elements(entry: Entry, shape: Sequence[Hashable], code: int) -> Elements:
    if code == onnx.TensorProto.STRING:
        return Strings.of_bytes(entry.argument([*shape, None], uint8))
    return entry.argument(shape, protos.dtype_of(code))


def _slot(value: Value) -> Slot:
    if isinstance(value, Strings):
        return StringSlot()
    if isinstance(value, Map):
        parts = (value.keys, value.values)
        return MapSlot(*(TensorSlot(x.dtype) if isinstance(x, Tensor) else StringSlot() for x in parts))
    if isinstance(value, Tensor):
        return TensorSlot(value.dtype, tuple(dim if isinstance(dim, int) else 1 for dim in value.shape))
    if isinstance(value, Optional):
        content = _slot(value.content)
        assert isinstance(content, TensorSlot | SequenceSlot)
        return OptionalSlot(content)
    return SequenceSlot(value.dtype)
