"""A graph's inputs as the arguments of `main`, and the slot of the calling convention for each value."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import onnx

from harness.lowering.core.builder import current
from harness.lowering.core.dtypes import bool_, int64, uint8
from harness.lowering.core.reduction import reduce_min
from harness.lowering.core.slicing import narrow
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import NeedsShapes, Refuse
from harness.lowering.lowered import Entry
from harness.lowering.onnx import protos
from harness.lowering.onnx.strings import Elements, Map, Strings
from harness.lowering.onnx.values import (
    NeverOptional,
    Optional,
    PackedSequence,
    StringSequence,
    TensorList,
    Value,
)
from harness.lowering.signature import (
    MAX_RANK,
    MapSlot,
    OptionalSlot,
    SequenceSlot,
    Slot,
    StringSlot,
    TensorSlot,
)


def argument(entry: Entry, type_: onnx.TypeProto, given: Any = None, *, specialised: bool = False) -> Value:
    """`given` is the shape to specialise on: for a sequence, a shape for each item."""
    match type_.WhichOneof("value"):
        case "tensor_type":
            if (shape := protos.declared_shape(type_) if given is None else list(map(int, given))) is None:
                raise NeedsShapes(
                    "its rank is not declared: give it a shape, in which any size may be left open"
                )
            return _elements(entry, shape, type_.tensor_type.elem_type)
        case "map_type" if type_.map_type.value_type.HasField("tensor_type"):
            codes, length = (
                (type_.map_type.key_type, type_.map_type.value_type.tensor_type.elem_type),
                object(),
            )
            return Map(*(_elements(entry, [length], code) for code in codes))
        case "sequence_type" if type_.sequence_type.elem_type.HasField("tensor_type"):
            item = type_.sequence_type.elem_type
            if given and item.tensor_type.elem_type != onnx.TensorProto.STRING:
                return _known_sequence(entry, item.tensor_type.elem_type, given)
            shape = protos.declared_shape(item)
            form = None if shape is None else tuple(dim if isinstance(dim, int) else None for dim in shape)
            elements = _elements(entry, [None], item.tensor_type.elem_type)
            shapes, forms = entry.argument([None, MAX_RANK], int64), frozenset([form])
            if isinstance(elements, Strings):
                return StringSequence(elements.table, PackedSequence(elements.index, shapes, forms))
            return PackedSequence(elements, shapes, forms)
        case "optional_type":
            # Sizes that are tied to those of other inputs cannot hold for the stand-in of an absent value.
            inner = onnx.TypeProto()
            inner.CopyFrom(type_.optional_type.elem_type)
            for dim in inner.tensor_type.shape.dim if inner.HasField("tensor_type") else ():
                dim.ClearField("dim_param")
            if specialised and given is None and inner.HasField("tensor_type"):
                inner.tensor_type.shape.SetInParent()  # it is absent, so any rank will do
            present, content = entry.argument([], bool_), argument(entry, inner, given)
            if not isinstance(content, NeverOptional):
                return Optional(present, content)
    raise Refuse("only tensors, maps, sequences of tensors, and optionals of numbers are supported")


def _known_sequence(entry: Entry, code: int, shapes: Sequence[Sequence[int]]) -> TensorList:
    sizes = list(map(math.prod, shapes))
    elements = entry.argument([sum(sizes)], protos.dtype_of(code))
    spans = zip(itertools.accumulate(sizes, initial=0), sizes, shapes, strict=False)
    items = TensorList(
        tuple(narrow(elements, 0, at, n).reshape(shape) for at, n, shape in spans), elements.dtype
    )
    same = reduce_min(entry.argument([len(shapes), MAX_RANK], int64) == items.packed().shapes)
    current().require(same.item(), "a sequence does not have the shapes that the module was made for")
    return items


def _elements(entry: Entry, shape: Sequence[Hashable], code: int) -> Elements:
    if code == onnx.TensorProto.STRING:
        return Strings.of_bytes(entry.argument([*shape, None], uint8))
    return entry.argument(shape, protos.dtype_of(code))


def slot_of(value: Value) -> Slot:
    if isinstance(value, Strings):
        return StringSlot()
    if isinstance(value, Map):
        parts = (value.keys, value.values)
        return MapSlot(*(TensorSlot(x.dtype) if isinstance(x, Tensor) else StringSlot() for x in parts))
    if isinstance(value, Tensor):
        return TensorSlot(value.dtype, tuple(dim if isinstance(dim, int) else 1 for dim in value.shape))
    if isinstance(value, Optional):
        content = slot_of(value.content)
        assert isinstance(content, TensorSlot | SequenceSlot)
        return OptionalSlot(content)
    return SequenceSlot(None if isinstance(value, StringSequence) else value.dtype)
