"""The com.microsoft ops on plain tensors. Several are early forms of standard ops."""

from __future__ import annotations

import functools
import math
from typing import Any

from harness.lowering.core.casts import bitcast
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import nonnegative, smax
from harness.lowering.core.dtypes import float32, int32, int64, integer, uint32
from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import ceil, floor
from harness.lowering.core.indexing import index_select, take
from harness.lowering.core.layout import flatten, move_axis, with_shape
from harness.lowering.core.reduction import reduce_min
from harness.lowering.core.scatter import scatter_along
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx import registry
from harness.lowering.onnx.delegation import as_other_op
from harness.lowering.onnx.registry import Node
from harness.lowering.onnx.strings import Elements, Strings

rule = functools.partial(registry.rule, domain="com.microsoft")


@rule("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, node: Node) -> Any:
    return as_other_op("", "GatherND", [x, indices], {}, node)


@rule("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1, node: Node) -> Any:
    return as_other_op("", "Trilu", [x, k], {"upper": upper}, node)


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor | None = None, *, node: Node) -> Any:
    return as_other_op(
        "", "Range", [start, limit, as_tensor(1, start.dtype) if delta is None else delta], {}, node
    )


@rule("Pad")
def pad(x: Tensor, pads: Tensor, value: Tensor | None = None, *, mode: str = "constant", node: Node) -> Any:
    return as_other_op("", "Pad", [x, flatten(pads), value], {"mode": mode}, node)


@rule("Unique")
def unique(x: Tensor, *, node: Node) -> list[Tensor]:
    values, _, inverse, counts = as_other_op("", "Unique", [x], {"sorted": 0}, node)
    return [values, inverse, counts]


@rule("ExpandDims")
def expand_dims(x: Tensor, axis: Tensor, *, node: Node) -> Any:
    return as_other_op("", "Unsqueeze", [x, flatten(axis).to(int64)], {}, node)


@rule("ConvTransposeWithDynamicPads")
def conv_transpose_with_dynamic_pads(
    x: Tensor, w: Tensor, pads: Tensor | None = None, bias: Tensor | None = None, *, node: Node, **window: Any
) -> Any:
    if pads is not None:
        window["pads"] = [*map(nonnegative, with_shape(pads, [2 * (x.rank - 2)]).dims())]
    return as_other_op("", "ConvTranspose", [x, w, bias], window, node)


@rule("NhwcMaxPool")
def nhwc_max_pool(x: Tensor, *, node: Node, **window: Any) -> Tensor:
    return move_axis(as_other_op("", "MaxPool", [move_axis(x, -1, 1)], window, node)[0], 1, -1)


@rule("UnfoldTensor")
def unfold_tensor(x: Tensor, *, size: int, dim: int = -1, step: int = 1) -> Tensor:
    axis = x.axis(dim)
    window, offset = grid([nonnegative((x.shape[axis] - size) // step + 1), size])
    return move_axis(index_select(x, window * step + offset, axis), axis + 1, -1)


@rule("CropAndResize")
def crop_and_resize(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    size: Tensor,
    *,
    mode: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """A box runs from 0 at the first pixel to 1 at the last. A lone sample is at its middle."""
    if mode not in ("bilinear", "nearest"):
        raise Malformed(f"unknown mode {mode!r}")
    counts = [*map(nonnegative, with_shape(size, [2]).dims())]
    box, channel, *samples = grid((boxes.shape[0], x.shape[1], *counts))
    points, inside = [], as_tensor(True)
    for axis, (sample, count, length) in enumerate(zip(samples, counts, x.shape[2:], strict=True)):
        low, high = take(boxes, box, axis), take(boxes, box, axis + 2)
        spread = low * (length - 1) + sample.to(float32) * ((high - low) * (length - 1) / smax(count - 1, 1))
        spread = where(sample == count - 1, high * (length - 1), spread)
        points.append(where(count > 1, spread, (low + high) / 2 * (length - 1)))
        inside &= (points[-1] >= 0) & (points[-1] <= length - 1)

    def pixel(row: Tensor, column: Tensor) -> Tensor:
        return take(x, take(images, box), channel, row.to(int64), column.to(int64))

    def between(a: Tensor, b: Tensor, at: Tensor) -> Tensor:
        return a + (b - a) * (at - floor(at))

    row, column = points
    if mode == "nearest":
        return where(inside, pixel(row + 0.5, column + 0.5), extrapolation_value)
    above, below = (between(pixel(r, column), pixel(r, ceil(column)), column) for r in (row, ceil(row)))
    return where(inside, between(above, below, row), extrapolation_value).to(x.dtype)


@rule("NGramRepeatBlock")
def n_gram_repeat_block(ids: Tensor, scores: Tensor, *, ngram_size: int) -> Tensor:
    """Bans each token that has already followed the last `ngram_size - 1` tokens."""
    starts = smax(ids.shape[1] - ngram_size + 1, 0)
    batch, start, offset = grid([ids.shape[0], starts, ngram_size - 1])
    repeats = reduce_min(take(ids, batch, start + offset) == take(ids, batch, starts + offset), 2)
    batch, start = grid(repeats.shape)
    banned = where(repeats, take(ids, batch, start + ngram_size - 1), scores.shape[1])
    return scatter_along(scores, banned, full(banned.shape, -math.inf, scores.dtype), 1)


def _turned(x: Tensor, bits: int) -> Tensor:
    return x << bits | x >> 32 - bits


@rule("MurmurHash3")
def murmur_hash(x: Elements, *, seed: int = 0, positive: int = 1) -> Tensor:
    """The 32-bit hash of each element's bytes."""

    def word(number: Tensor) -> Tensor:
        if isinstance(x, Tensor):
            return (bitcast(x, integer(x.dtype.bits, signed=False)) >> (32 * number).to(uint32)).to(uint32)
        parts = (x.byte(x.index, 4 * number + n).to(uint32) << 8 * n for n in range(4))
        return functools.reduce(Tensor.__or__, parts)

    def scrambled(number: Tensor) -> Tensor:
        return _turned(word(number) * 0xCC9E2D51, 15) * 0x1B873593

    size = take(x.lengths(), x.index) if isinstance(x, Strings) else full(x.shape, x.dtype.bits // 8, int64)
    words, state = iterate(
        x.shape,
        [0, as_tensor(seed % 2**32, uint32)],
        lambda n, _: 4 * n + 4 <= size,
        lambda n, h: [n + 1, _turned(h ^ scrambled(n), 13) * 5 + 0xE6546B64],
    )
    state = where(4 * words < size, state ^ scrambled(words), state) ^ size.to(uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor
    return state if positive else state.to(int32)
