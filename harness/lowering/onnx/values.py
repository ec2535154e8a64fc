"""Sequences and optionals, and how they travel as plain tensors through `main`, branches and loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from harness.lowering.core.control import opaque
from harness.lowering.core.creation import as_tensor, full, vector
from harness.lowering.core.dims import Dim, is_static, nonnegative, product
from harness.lowering.core.dtypes import DType, bool_, int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.layout import flatten
from harness.lowering.core.reduction import reduce_prod, reduce_sum
from harness.lowering.core.slicing import concat, narrow, select_at
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, NeedsShapes, Refuse
from harness.lowering.onnx.strings import Map, Strings
from harness.lowering.signature import MAX_RANK

# The static sizes that a sequence's tensors have, one entry for each way they may look: none for a sequence
# that is known to be empty, and None for an unknown rank.
Forms: TypeAlias = frozenset[tuple[int | None, ...] | None]


@dataclass(frozen=True, eq=False)
class TensorList:
    """A sequence whose length is known at import."""

    items: tuple[Tensor, ...]
    dtype: DType

    @property
    def length(self) -> Dim:
        return len(self.items)

    def packed(self) -> PackedSequence:
        if any(x.rank > MAX_RANK for x in self.items):
            raise Refuse(f"a sequence of run-time length holds tensors of rank {MAX_RANK} at most")
        elements = concat([full([0], 0, self.dtype), *map(flatten, self.items)])
        rows = [vector([*x.shape, *[-1] * (MAX_RANK - x.rank)])[None] for x in self.items]
        forms = frozenset(tuple(dim if isinstance(dim, int) else None for dim in x.shape) for x in self.items)
        return PackedSequence(elements, concat([full([0, MAX_RANK], 0, int64), *rows]), forms)


@dataclass(frozen=True, eq=False)
class PackedSequence:
    """All elements in one vector, and a row of sizes for each tensor, filled up with -1."""

    elements: Tensor
    shapes: Tensor
    forms: Forms

    @property
    def dtype(self) -> DType:
        return self.elements.dtype

    @property
    def length(self) -> Dim:
        return self.shapes.shape[0]

    def packed(self) -> PackedSequence:
        return self

    def offset(self, position: Dim) -> Dim:
        """Where the tensor at this position starts among the elements."""
        if position in (0, self.length):
            return 0 if position == 0 else self.elements.shape[0]
        sizes = reduce_prod(abs(self.shapes), 1)
        return nonnegative(reduce_sum(where(sizes.iota(0) < position, sizes, 0)).item())

    def between(self, start: Dim, stop: Dim) -> PackedSequence:
        def part(x: Tensor, first: Dim, end: Dim) -> Tensor:
            # IREE cannot join two parts whose run-time sizes it finds to add up to a constant.
            return narrow(
                x, 0, first, nonnegative(end - first if is_static(first, end) else opaque(end - first))
            )

        elements = part(self.elements, self.offset(start), self.offset(stop))
        return PackedSequence(elements, part(self.shapes, start, stop), self.forms)

    def at(self, position: Dim, declared_rank: int | None = None) -> Tensor:
        forms = [form for form in self.forms if form is not None]
        if None not in self.forms and len({len(form) for form in forms}) == 1:
            static = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*forms, strict=True)]
        elif declared_rank is not None:
            static = [None] * declared_rank
        else:
            raise NeedsShapes("the rank of the sequence's tensors is known only at run time: declare it")
        stored = select_at(self.shapes, 0, position).dims() if None in static else []
        shape = [nonnegative(stored[axis]) if dim is None else dim for axis, dim in enumerate(static)]
        return narrow(self.elements, 0, self.offset(position), product(shape)).reshape(shape)


def join(*parts: AnySequence) -> PackedSequence:
    packed = [part.packed() for part in parts]
    forms: Forms = frozenset().union(*(part.forms for part in packed))
    return PackedSequence(concat([p.elements for p in packed]), concat([p.shapes for p in packed]), forms)


@dataclass(frozen=True, eq=False)
class Optional:
    present: Tensor
    content: Tensor | AnySequence  # a stand-in of the right type where nothing is present


@dataclass(frozen=True, eq=False)
class StringSequence:
    """A sequence of string tensors, as indices into one table. See `Strings`."""

    table: Tensor
    index: AnySequence

    def shifted(self, rows: Tensor) -> AnySequence:
        """Its indices into a table that has so many other rows first."""
        if isinstance(self.index, TensorList):
            return TensorList(tuple(x + rows for x in self.index.items), int64)
        return replace(self.index, elements=self.index.elements + rows)


AnySequence: TypeAlias = TensorList | PackedSequence
Value: TypeAlias = Tensor | TensorList | PackedSequence | Optional | Strings | StringSequence | Map
NeverOptional: TypeAlias = Optional | Strings | StringSequence | Map


def settled(value: Value) -> Value:
    match value:
        case Tensor():
            return value.settled()
        case TensorList(items, dtype):
            return TensorList(tuple(x.settled() for x in items), dtype)
        case Strings(table, index):
            return Strings(table.settled(), index.settled())
    return value


def carried(value: Value) -> Value:
    """The value in the form that has a fixed number of tensors."""
    if isinstance(value, Optional) and not isinstance(value.content, Tensor):
        return Optional(value.present, value.content.packed())
    return value.packed() if isinstance(value, TensorList) else value


def conform(value: Value, like: Value) -> Value:
    """Wraps or unwraps an optional, as a loop may take an optional and hand on its content."""
    if isinstance(like, Optional) and not isinstance(value, NeverOptional):
        return Optional(as_tensor(True, bool_), value)
    return value.content if isinstance(value, Optional) and not isinstance(like, Optional) else value


def tensors_of(values: Sequence[Value]) -> list[Tensor]:
    tensors = []
    for value in map(carried, values):
        match value:
            case Tensor():
                tensors.append(value)
            case PackedSequence(elements, shapes):
                tensors += [elements, shapes]
            case Optional(present, content):
                tensors += [present, *tensors_of([content])]
            case Strings():
                tensors.append(value.bytes())
            case StringSequence(table, index):
                packed = index.packed()
                tensors += [Strings(table, packed.elements).bytes(), packed.shapes]
            case Map(keys, entries):
                tensors += tensors_of([keys, entries])
    return tensors


def rebuild(like: Value, tensors: Iterator[Tensor]) -> Value:
    """The inverse of `tensors_of`, for a carried value."""
    match like:
        case PackedSequence(forms=forms):
            return PackedSequence(next(tensors), next(tensors), forms)
        case Optional(_, content):
            present, inner = next(tensors), rebuild(content, tensors)
            assert not isinstance(inner, NeverOptional)
            return Optional(present, inner)
        case Strings():
            return Strings.of_bytes(next(tensors))
        case Map() | StringSequence():
            raise Refuse("a map or a sequence of strings cannot come out of a branch or a loop")
    return next(tensors)


def admit(like: Value, other: Value) -> Value:
    """The carried value `like`, with room for the forms of `other`: `like` itself if it had room."""
    if type(like) is not type(other):
        raise Malformed("one value is of two kinds (tensor, sequence, optional)")
    if isinstance(like, Optional) and isinstance(other, Optional):
        content = admit(like.content, other.content)
        assert not isinstance(content, NeverOptional)
        return like if content is like.content else Optional(like.present, content)
    if (
        isinstance(like, PackedSequence)
        and isinstance(other, PackedSequence)
        and not other.forms <= like.forms
    ):
        return replace(like, forms=like.forms | other.forms)
    return like
