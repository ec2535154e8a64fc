"""Slicing, splitting, joining and padding."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core import slicing
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dims import Dim, ceildiv, clamp, same_dim, select, smax
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take_along
from harness.lowering.core.layout import along, with_shape
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import filled_up, has_open_length, integers, of_length, per_axis, scalar_or
from harness.lowering.onnx.joining import concatenate
from harness.lowering.onnx.registry import LATEST, Node, rule

_TO_THE_END = 2**62


def _slice(
    x: Tensor, starts: list[Dim], ends: list[Dim], axes: list[Dim], steps: list[Dim], count: Dim | None = None
) -> Tensor:
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise Malformed("starts, ends, axes and steps differ in length")
    starts = per_axis(x.rank, axes, starts, [0] * x.rank, count)
    ends = per_axis(x.rank, axes, ends, [_TO_THE_END] * x.rank, count)
    steps = per_axis(x.rank, axes, steps, [1] * x.rank, count)
    # Unlike Python's, a backward slice that starts before the axis starts at its first element.
    spans = [
        slicing.slice_bounds(dim, select(step < 0, smax(start, -dim), start), end, step)
        for dim, start, end, step in zip(x.shape, starts, ends, steps, strict=True)
    ]
    return slicing.extract(x, [first for first, _ in spans], [size for _, size in spans], steps)


@rule("Slice", opsets=range(1, 10))
def slice_by_attributes(
    x: Tensor, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] = ()
) -> Tensor:
    return _slice(x, list(starts), list(ends), list(axes), [])


@rule("DynamicSlice")  # the experimental op that became this one
@rule("Slice", opsets=range(10, LATEST))
def slice_by_inputs(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    if not any(map(has_open_length, (starts, ends, axes, steps))):
        return _slice(x, starts.dims(), ends.dims(), integers(axes), integers(steps))
    count = same_dim(starts.size, ends.size)
    room = count if isinstance(count, int) else x.rank
    firsts, lasts = (filled_up(bounds, [0] * room) for bounds in (starts, ends))
    return _slice(x, firsts, lasts, filled_up(axes, range(room)), filled_up(steps, [1] * room), count)


@rule("Split")
def split_(
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] | None = None,
    num_outputs: int | None = None,
    node: Node,
) -> list[Tensor]:
    count, size = num_outputs or len(node.outputs), x.shape[x.axis(axis)]
    chunk = ceildiv(size, count)
    even = [clamp(size - i * chunk, 0, chunk) for i in range(count)]
    if has_open_length(given):
        return slicing.split(x, axis, filled_up(given, even))
    sizes = integers(split if given is None or given.size == 0 else with_shape(given, [count]))
    return slicing.split(x, axis, sizes or even)


@rule("Concat")
def concat(*tensors: Tensor, axis: int, node: Node) -> Tensor:
    return concatenate(tensors, axis, node)


def _pad(x: Tensor, pads: list[Dim], axes: list[Dim], value: Operand, mode: str) -> Tensor:
    axes = axes or list(range(x.rank))
    if len(pads) != 2 * len(axes):
        raise Malformed(f"{len(pads)} pads for {len(axes)} axes")
    before, after = (
        per_axis(x.rank, axes, half, [0] * x.rank) for half in (pads[: len(axes)], pads[len(axes) :])
    )
    return slicing.pad(x, before, after, value, mode)


@rule("Pad", opsets=range(1, 11))
def pad_by_attributes(
    x: Tensor, *, pads: Sequence[int], value: float = 0.0, mode: str = "constant"
) -> Tensor:
    return _pad(x, list(pads), [], value, mode)


@rule("Pad", opsets=range(11, LATEST))
def pad_by_inputs(
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    fill, none = scalar_or(value, 0), [0] * x.rank
    if has_open_length(axes) and has_open_length(pads):
        count, chosen = pads.size // 2, filled_up(axes, range(x.rank))
        halves = (filled_up(slicing.narrow(pads, 0, start, count), none) for start in (0, count))
        before, after = (per_axis(x.rank, chosen, half, none, count) for half in halves)
        return slicing.pad(x, before, after, fill, mode)
    chosen = filled_up(axes, range(int(pads.size) // 2)) if has_open_length(axes) else integers(axes)
    widths = of_length(pads, 2 * (len(chosen) or x.rank)) if has_open_length(pads) else pads
    return _pad(x, widths.dims(), chosen, fill, mode)


@rule("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None) -> Tensor:
    axes = range(x.rank) if axes is None else axes
    target = per_axis(x.rank, axes, with_shape(shape, [len(axes)]).dims(), x.shape)
    growth = [new - old for new, old in zip(target, x.shape, strict=True)]
    before = [select(extra < 0, -(-extra // 2), extra // 2) for extra in growth]
    return slicing.pad(x, before, [extra - low for extra, low in zip(growth, before, strict=True)])


@rule("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    diagonal, limit = x.iota(-1) - x.iota(-2), scalar_or(k, 0)
    return where(diagonal >= limit if upper else diagonal <= limit, x, as_tensor(0, x.dtype))


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    time, length = x.iota(time_axis), along(lengths, batch_axis, x)
    return take_along(x, where(time < length, length - 1 - time, time), time_axis)
