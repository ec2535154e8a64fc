"""Sequences and optionals."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx

from harness.lowering.core.builder import current
from harness.lowering.core.control import repeat
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import Dim, ceildiv, less, nonnegative, smin
from harness.lowering.core.dtypes import DType, int64
from harness.lowering.core.layout import unsqueeze
from harness.lowering.core.ordering import cumulate
from harness.lowering.core.slicing import from_end, narrow, select_at, split
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.branching import while_loop
from harness.lowering.onnx.graph import Subgraph
from harness.lowering.onnx.joining import concatenate
from harness.lowering.onnx.protos import declared_shape, dtype_of
from harness.lowering.onnx.registry import Node, rule
from harness.lowering.onnx.strings import Strings
from harness.lowering.onnx.values import (
    AnySequence,
    Optional,
    PackedSequence,
    StringSequence,
    TensorList,
    Value,
    join,
)


def _position(position: Tensor, length: Dim, places: Dim) -> Dim:
    at = from_end(position.item(), length)
    current().require((at >= 0) * (at < places), "the position is outside the sequence")
    return nonnegative(at)


def _at(sequence: AnySequence, at: Dim, declared_rank: int | None = None) -> Tensor:
    if isinstance(sequence, TensorList) and isinstance(at, int):
        return sequence.items[at]
    return sequence.packed().at(at, declared_rank)


def _splice(sequence: AnySequence, start: Dim, removed: int, *added: Tensor) -> AnySequence:
    if isinstance(sequence, TensorList) and isinstance(start, int):
        return TensorList(
            (*sequence.items[:start], *added, *sequence.items[start + removed :]), sequence.dtype
        )
    packed = sequence.packed()
    return join(
        packed.between(0, start),
        TensorList(added, packed.dtype),
        packed.between(start + removed, packed.length),
    )


def _collect(count: Dim, dtypes: Sequence[DType], make: Callable[[Dim], Sequence[Tensor]]) -> list[Value]:
    """Sequences of length `count`, whose items at each position `make` gives."""
    if isinstance(count, int):
        rows = [make(position) for position in range(count)]
        return [TensorList(tuple(row[i] for row in rows), dtype) for i, dtype in enumerate(dtypes)]

    def append(numbers: Sequence[Dim], sequences: Sequence[Value]) -> tuple[list[Dim], list[Value]]:
        packed = [sequence for sequence in sequences if isinstance(sequence, PackedSequence)]
        items = zip(packed, make(nonnegative(numbers[0])), strict=True)
        return [numbers[0] + 1], [sequence_insert(sequence, item) for sequence, item in items]

    return while_loop([0], [TensorList((), dtype) for dtype in dtypes], lambda n: less(n[0], count), append)[
        1
    ]


@rule("SequenceEmpty")
def sequence_empty(*, dtype: int = onnx.TensorProto.FLOAT) -> TensorList | StringSequence:
    if dtype == onnx.TensorProto.STRING:
        return StringSequence(Strings.constant("").table, TensorList((), int64))
    return TensorList((), dtype_of(dtype))


@rule("SequenceConstruct")
def sequence_construct(first: Tensor, *others: Tensor) -> TensorList:
    return TensorList((first, *others), first.dtype)


@rule("SequenceLength")
def sequence_length(sequence: AnySequence) -> Tensor:
    return as_tensor(sequence.length, int64)


@rule("SequenceAt")
def sequence_at(sequence: AnySequence, position: Tensor, *, node: Node) -> Tensor:
    return _at(sequence, _position(position, sequence.length, sequence.length), node.declared_ranks[0])


@rule("SequenceInsert")
def sequence_insert(sequence: AnySequence, x: Tensor, position: Tensor | None = None) -> AnySequence:
    length = sequence.length
    return _splice(sequence, length if position is None else _position(position, length, length + 1), 0, x)


@rule("SequenceErase")
def sequence_erase(sequence: AnySequence, position: Tensor | None = None) -> AnySequence:
    length = sequence.length
    return _splice(sequence, _position(as_tensor(-1) if position is None else position, length, length), 1)


@rule("SplitToSequence")
def split_to_sequence(x: Tensor, sizes: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    length = x.shape[x.axis(axis)]
    if sizes is None and not keepdims:
        return _collect(length, [x.dtype], lambda i: [select_at(x, axis, i)])[0]
    if sizes is None or sizes.rank == 0:
        chunk = 1 if sizes is None else nonnegative(sizes.item())

        def piece(i: Dim) -> list[Tensor]:
            return [
                narrow(x, axis, i * chunk, 1 if chunk == 1 else nonnegative(smin(chunk, length - i * chunk)))
            ]

        return _collect(ceildiv(length, chunk), [x.dtype], piece)[0]
    if isinstance(sizes.shape[0], int):
        return TensorList(tuple(split(x, axis, sizes.dims())), x.dtype)
    starts = (cumulate(sizes, 0) - sizes).settled()
    return _collect(
        sizes.shape[0], [x.dtype], lambda i: [narrow(x, axis, starts[i].item(), nonnegative(sizes[i].item()))]
    )[0]


@rule("ConcatFromSequence")
def concat_from_sequence(sequence: AnySequence, *, axis: int, new_axis: int = 0, node: Node) -> Tensor:
    current().require(sequence.length > 0, "the sequence is empty")
    declared = node.declared_ranks[0]

    def item(position: Dim) -> Tensor:
        x = _at(sequence, position, None if declared is None else declared - new_axis)
        return unsqueeze(x, [axis]) if new_axis else x

    if isinstance(sequence.length, int):
        return concatenate([item(position) for position in range(sequence.length)], axis, node)
    return repeat(
        sequence.length - 1, [item(0)], lambda i, joined: [concatenate([joined, item(i + 1)], axis, node)]
    )[0]


@rule("SequenceMap")
def sequence_map(sequence: AnySequence, *others: Tensor | AnySequence, body: Subgraph) -> list[Value]:
    shapes = [declared_shape(info.type) for info in body.proto.input]

    def apply(position: Dim) -> list[Tensor]:
        inputs = [
            x if isinstance(x, Tensor) else _at(x, position, None if shape is None else len(shape))
            for x, shape in zip((sequence, *others), shapes, strict=True)
        ]
        return [result for result in body(*inputs) if isinstance(result, Tensor)]

    dtypes = [dtype_of(info.type.tensor_type.elem_type) for info in body.proto.output]
    return _collect(sequence.length, dtypes, apply)


@rule("Optional")
def optional(x: Tensor | AnySequence | None = None, *, type: onnx.TypeProto | None = None) -> Optional:
    if x is not None:
        return Optional(as_tensor(True), x)
    if type is None:
        raise Malformed("it needs an input or a type")
    if type.HasField("sequence_type"):
        dtype = dtype_of(type.sequence_type.elem_type.tensor_type.elem_type)
        return Optional(as_tensor(False), TensorList((), dtype))
    shape = [dim if isinstance(dim, int) else 1 for dim in declared_shape(type) or ()]
    return Optional(as_tensor(False), full(shape, 0, dtype_of(type.tensor_type.elem_type)))


@rule("OptionalHasElement")
def optional_has_element(x: Value | None = None) -> Tensor:
    return x.present if isinstance(x, Optional) else as_tensor(x is not None)


@rule("OptionalGetElement")
def optional_get_element(x: Value) -> Value:
    if not isinstance(x, Optional):
        return x
    current().require(x.present.item(), "the optional is empty")
    return x.content
