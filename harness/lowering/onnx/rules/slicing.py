"""Slicing, splitting, joining and padding."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core import slicing
from harness.lowering.core.dims import Dim, ceildiv, clamp, select, smax
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take_along
from harness.lowering.core.layout import along, with_shape
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import integers, per_axis
from harness.lowering.onnx.registry import LATEST, Node, rule

_TO_THE_END = 2**62


def _slice(x: Tensor, starts: list[Dim], ends: list[Dim], axes: list[Dim], steps: list[Dim]) -> Tensor:
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise Malformed("starts, ends, axes and steps differ in length")
    starts = per_axis(x.rank, axes, starts, [0] * x.rank)
    ends = per_axis(x.rank, axes, ends, [_TO_THE_END] * x.rank)
    steps = per_axis(x.rank, axes, steps, [1] * x.rank)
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


@rule("Slice", opsets=range(10, LATEST))
def slice_by_inputs(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    return _slice(x, starts.dims(), ends.dims(), integers(axes), integers(steps))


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
    sizes = integers(split if given is None or given.size == 0 else with_shape(given, [count]))
    chunk = ceildiv(size, count)
    return slicing.split(x, axis, sizes or [clamp(size - i * chunk, 0, chunk) for i in range(count)])


@rule("Concat")
def concat(*tensors: Tensor, axis: int) -> Tensor:
    return slicing.concat(tensors, axis)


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
    widths = (with_shape(pads, [2 * x.rank]) if axes is None and pads.rank == 1 else pads).dims()
    return _pad(x, widths, integers(axes), 0 if value is None or value.size == 0 else value, mode)


@rule("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None) -> Tensor:
    axes = range(x.rank) if axes is None else axes
    target = per_axis(x.rank, axes, with_shape(shape, [len(axes)]).dims(), x.shape)
    growth = [new - old for new, old in zip(target, x.shape, strict=True)]
    before = [select(extra < 0, -(-extra // 2), extra // 2) for extra in growth]
    return slicing.pad(x, before, [extra - low for extra, low in zip(growth, before, strict=True)])


@rule("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    diagonal, limit = x.iota(-1) - x.iota(-2), 0 if k is None else k.scalar()
    return where(diagonal >= limit if upper else diagonal <= limit, x, 0)


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    time, length = x.iota(time_axis), along(lengths, batch_axis, x)
    return take_along(x, where(time < length, length - 1 - time, time), time_axis)
