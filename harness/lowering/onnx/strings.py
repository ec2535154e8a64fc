"""String tensors, as indices into a table of UTF-8 bytes; and maps, as their keys and their values.

An op that only moves strings about works on the indices. One that reads them works on the table, so once for
each string however often it is used.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from harness.lowering.core.control import iterate
from harness.lowering.core.creation import constant, full, grid
from harness.lowering.core.dims import Shape, product, smax
from harness.lowering.core.dtypes import int32, int64, uint8
from harness.lowering.core.elementwise import is_nan, where
from harness.lowering.core.indexing import index_select, ravel_index, take
from harness.lowering.core.layout import broadcast
from harness.lowering.core.ordering import bisect, search_sorted
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.slicing import concat, pad
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.signature import decode_strings, encode_strings


@dataclass(frozen=True, eq=False)
class Strings:
    table: Tensor  # uint8: a row for each string, filled up with zeros, and at least one byte wide
    index: Tensor  # int64, of the string tensor's shape: the row of each element

    @staticmethod
    def of_bytes(data: Tensor) -> Strings:
        """Strings from a tensor that has the bytes of each along its last axis."""
        shape = data.shape[:-1]
        return Strings(data.reshape((product(shape), data.shape[-1])), ravel_index(grid(shape), shape))

    @staticmethod
    def constant(texts: Any) -> Strings:
        """Constant strings from a string, nested lists of strings, or an array of them."""
        try:
            data = encode_strings(texts)
        except ValueError as error:
            raise Refuse(str(error)) from None
        rows = np.arange(data[..., 0].size).reshape(data.shape[:-1])
        return Strings(constant(data.reshape(-1, data.shape[-1])), constant(rows, int64))

    @property
    def shape(self) -> Shape:
        return self.index.shape

    def bytes(self) -> Tensor:
        """The inverse of `of_bytes`."""
        return index_select(self.table, self.index, 0)

    def known(self) -> np.ndarray:
        """The strings of an attribute."""
        table, index = self.table.constant(), self.index.constant()
        assert table is not None and index is not None
        return decode_strings(table)[index.reshape(-1)]

    def byte(self, row: Tensor, position: Tensor) -> Tensor:
        """One byte of a row of the table, as int32: zero beyond either end."""
        inside = (position >= 0) & (position < self.table.shape[1])
        return where(inside, take(self.table, row, position).to(int32), 0)

    def lengths(self) -> Tensor:
        """The length in bytes of each row of the table."""
        return reduce_sum((self.table != 0).to(int64), 1).settled()


Elements: TypeAlias = Tensor | Strings


@dataclass(frozen=True, eq=False)
class Map:
    """A vector of keys and their values. Values of rank 2 make it a sequence of maps with the same keys."""

    keys: Elements
    values: Elements


def listed(values: Sequence[Any] | np.ndarray) -> Elements:
    """A constant of numbers or of strings."""
    array = np.asarray(values)
    return Strings.constant(values) if array.dtype.kind in "OU" else constant(array)


def share_table(*parts: Strings) -> list[Strings]:
    """The same strings, as indices into one table."""
    tables = list({id(part.table): part.table for part in parts}.values())
    if len(tables) == 1:
        return list(parts)
    width = functools.reduce(smax, (table.shape[1] for table in tables))
    joined = concat([pad(table, [0, 0], [0, width - table.shape[1]]) for table in tables]).settled()
    ends = itertools.accumulate((table.shape[0] for table in tables), initial=0)
    starts = dict(zip(map(id, tables), ends, strict=False))
    return [Strings(joined, part.index + starts[id(part.table)]) for part in parts]


def moved(x: Elements, move: Callable[[Tensor], Tensor]) -> Elements:
    """Applies a function that only selects and rearranges elements."""
    return move(x) if isinstance(x, Tensor) else Strings(x.table, move(x.index))


def _difference(a: Strings, i: Tensor, b: Strings, j: Tensor) -> Tensor:
    """Below, at or above zero as row i of one table sorts before, with or after row j of the other."""
    i, j = broadcast(i, j)
    [at] = iterate(
        i.shape, [0], lambda n: (a.byte(i, n) == b.byte(j, n)) & (a.byte(i, n) != 0), lambda n: [n + 1]
    )
    return a.byte(i, at) - b.byte(j, at)


def same_strings(a: Strings, b: Strings) -> Tensor:
    return _difference(a, a.index, b, b.index) == 0


def find(x: Elements, keys: Sequence[Any] | np.ndarray) -> Tensor:
    """The position of each element among `keys`, or -1. NaN finds NaN. Of repeated keys, the last counts."""
    if len(keys) == 0:
        return full(x.shape, -1, int64)
    if isinstance(x, Strings) != isinstance(keys[0], str):
        raise Malformed("its input and its keys must both be strings, or both be numbers")
    array = np.array(keys, object if isinstance(x, Strings) else x.dtype.numpy)
    ordered, last = np.unique(array[::-1], return_index=True)  # by code point, which is the order of UTF-8
    positions = constant(len(array) - 1 - last, int64)
    if isinstance(x, Tensor):
        place = search_sorted(constant(ordered), x)
        key = take(constant(ordered), place)
        return where((key == x) | (is_nan(key) & is_nan(x)), take(positions, place), -1)
    words, [row] = Strings.constant(ordered), grid(x.table.shape[:1])
    place = bisect(row, len(ordered), lambda probe: _difference(words, probe, x, row) < 0).settled()
    found = where(_difference(words, place, x, row) == 0, take(positions, place), -1)
    return take(found.settled(), x.index)


def pick(values: Elements, position: Tensor, default: Any) -> Elements:
    """The elements of a vector at these positions, and `default` where the position is negative."""
    position = where(position < 0, values.shape[0], position)
    if isinstance(values, Tensor):
        return take(concat([values, full([1], default, values.dtype)]), position)
    values, last = share_table(values, Strings.constant([default]))
    return Strings(values.table, take(concat([values.index, last.index]), position))


def table_of(codes: Tensor) -> Tensor:
    """A table from computed bytes."""
    return codes.to(uint8).settled()
