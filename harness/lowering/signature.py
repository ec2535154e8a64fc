"""The calling convention: how a model's inputs and outputs become the arguments and results of `main`.

docs/lowering.md describes it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.lowering.core.dtypes import DType, bool_, int64

MAX_RANK = 8  # of the tensors in a sequence


@dataclass(frozen=True)
class TensorSlot:
    dtype: DType
    empty_shape: tuple[int, ...] = ()  # of the stand-in that is passed inside an absent optional

    def pack(self, value: Any) -> list[np.ndarray]:
        array = np.zeros(self.empty_shape, self.dtype.numpy) if value is None else np.asarray(value)
        if array.dtype != self.dtype.numpy:
            raise TypeError(f"an input is {array.dtype}, where the model takes {self.dtype}")
        array = self.dtype.stored(array)
        return [array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array]

    def unpack(self, arrays: Iterator[np.ndarray]) -> Any:
        array, storage = np.asarray(next(arrays)), self.dtype.storage.numpy
        if array.dtype.kind == "i" and storage.kind == "u" and array.itemsize == storage.itemsize:
            array = array.view(storage)
        # An array of any other type is the compiler's doing, and is left for the comparison to see.
        return self.dtype.restored(array) if array.dtype == storage else array


@dataclass(frozen=True)
class SequenceSlot:
    dtype: DType | None  # None for strings

    @property
    def _elements(self) -> TensorSlot | StringSlot:
        return StringSlot() if self.dtype is None else TensorSlot(self.dtype)

    def pack(self, value: Any) -> list[np.ndarray]:
        items = [np.asarray(item) for item in value or ()]
        shapes = np.full((len(items), MAX_RANK), -1, np.int64)
        for row, item in zip(shapes, items, strict=True):
            row[: item.ndim] = item.shape
        nothing = np.zeros(0, object if self.dtype is None else self.dtype.numpy)
        elements = np.concatenate([item.ravel() for item in items] or [nothing])
        return self._elements.pack(elements) + TensorSlot(int64).pack(shapes)

    def unpack(self, arrays: Iterator[np.ndarray]) -> Any:
        elements = self._elements.unpack(arrays)
        shapes = [tuple(row[row >= 0]) for row in np.asarray(next(arrays))]
        parts = np.split(elements, np.cumsum([math.prod(shape) for shape in shapes], dtype=int))
        if parts.pop().size:
            raise ValueError("a sequence holds more elements than its shapes account for")
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


@dataclass(frozen=True)
class AnyRankSlot(SequenceSlot):
    """An output whose rank is known only at run time, as a sequence of one tensor."""

    def unpack(self, arrays: Iterator[np.ndarray]) -> Any:
        [array] = super().unpack(arrays)
        return array


@dataclass(frozen=True)
class OptionalSlot:
    content: TensorSlot | SequenceSlot

    def pack(self, value: Any) -> list[np.ndarray]:
        return TensorSlot(bool_).pack(np.array(value is not None)) + self.content.pack(value)

    def unpack(self, arrays: Iterator[np.ndarray]) -> Any:
        present, content = bool(next(arrays)), self.content.unpack(arrays)
        return content if present else None


def encode_strings(texts: Any) -> np.ndarray:
    """The UTF-8 bytes of each string along a new last axis, filled up with zeros and at least one long."""
    array = np.asarray(texts, object)
    if not all(isinstance(text, str | bytes) for text in array.flat):
        raise TypeError(f"an input is {np.asarray(texts).dtype}, where the model takes strings")
    encoded = [text.encode() if isinstance(text, str) else text for text in array.flat]
    if any(b"\0" in text for text in encoded):
        raise ValueError("a string cannot hold the character NUL, which marks its end")
    rows = np.array(encoded, bytes)
    return rows.view(np.uint8).reshape(*array.shape, rows.itemsize)


def decode_strings(data: np.ndarray) -> np.ndarray:
    """The inverse of `encode_strings`."""
    rows = data.reshape(math.prod(data.shape[:-1]), data.shape[-1])
    texts = [row.tobytes().rstrip(b"\0").decode(errors="backslashreplace") for row in rows]
    return np.array(texts, object).reshape(data.shape[:-1])


@dataclass(frozen=True)
class StringSlot:
    def pack(self, value: Any) -> list[np.ndarray]:
        return [encode_strings(value).view(np.int8)]

    def unpack(self, arrays: Iterator[np.ndarray]) -> Any:
        return decode_strings(np.asarray(next(arrays)))


@dataclass(frozen=True)
class MapSlot:
    """A dict; or a list of dicts with the same keys, if the values come back as a matrix."""

    keys: TensorSlot | StringSlot
    values: TensorSlot | StringSlot

    def pack(self, value: Any) -> list[np.ndarray]:
        """Packs a dict, or a list of its keys and its values."""
        columns = (list(value), list(value.values())) if isinstance(value, dict) else value
        arrays = []
        for slot, items in zip((self.keys, self.values), columns, strict=True):
            arrays += slot.pack(
                np.array(list(items), slot.dtype.numpy if isinstance(slot, TensorSlot) else object)
            )
        return arrays

    def unpack(self, arrays: Iterator[np.ndarray]) -> Any:
        keys, values = self.keys.unpack(arrays).tolist(), self.values.unpack(arrays)
        maps = [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(values)]
        return maps if values.ndim == 2 else maps[0]


Slot = TensorSlot | SequenceSlot | OptionalSlot | StringSlot | MapSlot


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]

    def pack(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        if len(inputs) != len(self.inputs):
            raise ValueError(f"the model takes {len(self.inputs)} inputs, not {len(inputs)}")
        return [array for slot, value in zip(self.inputs, inputs, strict=True) for array in slot.pack(value)]

    def unpack(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        remaining = iter(arrays)
        outputs = [slot.unpack(remaining) for slot in self.outputs]
        if next(remaining, None) is not None:
            raise ValueError("the module gave more results than its signature has")
        return outputs
