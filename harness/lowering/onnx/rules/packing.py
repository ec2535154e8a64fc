"""Pack and Unpack: groups of digits in any radix, as a stream of bits along one axis."""

from __future__ import annotations

from dataclasses import dataclass

from harness.lowering.core.builder import current
from harness.lowering.core.creation import as_tensor, constant, grid
from harness.lowering.core.dims import ceildiv, equal, nonnegative
from harness.lowering.core.dtypes import int64, uint8
from harness.lowering.core.elementwise import remainder, where
from harness.lowering.core.indexing import index_select, take, take_along
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.slicing import replaced
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.protos import code_of, dtype_of
from harness.lowering.onnx.registry import rule

_UINT8 = code_of(uint8)


@dataclass(frozen=True)
class _Grouping:
    radix: int
    size: int

    @staticmethod
    def of(bits: int, radix: int, group_size: int) -> _Grouping:
        if 1 <= bits <= 8 and not radix and not group_size:
            return _Grouping(2**bits, 1)
        if not bits and 2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 2**63:
            return _Grouping(radix, group_size)
        raise Malformed("give bits from 1 to 8, or a radix and a group size whose power is below 2**63")

    @property
    def width(self) -> int:
        return (self.radix**self.size - 1).bit_length()

    @property
    def places(self) -> Tensor:
        return constant([self.radix**place for place in range(self.size)], int64)


def _shifted(x: Tensor, left: Tensor) -> Tensor:
    return where(left < 0, x >> (-left & 63), where(left < 64, x << (left & 63), 0))


def _recut(fields: Tensor, axis: int, width: int, index: Tensor, new_width: int) -> Tensor:
    """Reads fields of `width` bits as one stream, and gives its field number `index` of `new_width` bits."""
    start, result = index * new_width, as_tensor(0)
    for step in range(1 if width % new_width == 0 else (new_width + width - 2) // width + 1):
        source = start / width + step
        part = _shifted(take_along(fields, source, axis).to(int64), source * width - start)
        result |= where(source < fields.shape[axis], part, 0)
    return result & 2**new_width - 1


@rule("Pack")
def pack(
    x: Tensor,
    *,
    axis: int = -1,
    bits: int = 0,
    radix: int = 0,
    group_size: int = 0,
    output_type: int = _UINT8,
) -> Tensor:
    axis, grouping, word = x.axis(axis), _Grouping.of(bits, radix, group_size), dtype_of(output_type)
    count = ceildiv(x.shape[axis], grouping.size)
    if grouping.size > 1:
        group, place = grid([count, grouping.size])
        position = group * grouping.size + place
        weight = where(position < x.shape[axis], grouping.places, 0)
        x = reduce_sum(
            index_select(x, position, axis) * weight[(..., *[None] * (x.rank - axis - 1))], axis + 1
        )
    index = grid(replaced(x.shape, axis, ceildiv(count * grouping.width, word.bits)))[axis]
    return _recut(x, axis, grouping.width, index, word.bits).to(word)


@rule("Unpack")
def unpack(
    x: Tensor, count: Tensor, *, axis: int = -1, bits: int = 0, radix: int = 0, group_size: int = 0
) -> Tensor:
    axis, grouping, length = x.axis(axis), _Grouping.of(bits, radix, group_size), nonnegative(count.item())
    words = ceildiv(ceildiv(length, grouping.size) * grouping.width, x.dtype.bits)
    current().require(equal(words, x.shape[axis]), "the number of packed words does not fit the count")
    index = grid(replaced(x.shape, axis, length))[axis]
    group = _recut(x, axis, x.dtype.bits, index / grouping.size, grouping.width)
    if grouping.size > 1:
        group = remainder(group / take(grouping.places, remainder(index, grouping.size)), grouping.radix)
    return group.to(uint8)
