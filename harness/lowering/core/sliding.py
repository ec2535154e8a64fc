"""A window that slides over the last axes of a tensor: its geometry, and patches cut out or added back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.lowering.core.builder import workaround
from harness.lowering.core.creation import as_tensor, grid
from harness.lowering.core.dims import Dim, Shape, ceildiv, is_static, nonnegative, smax, smin
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten, windows
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.slicing import pad
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis. With `ceil`, the last one may hang over the end of the padding."""

    size: Dim
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0
    ceil: bool = False

    def __post_init__(self) -> None:
        if self.stride < 1 or self.dilation < 1 or (is_static(self.size) and self.size < 1):
            raise Malformed("a window's size, stride and dilation must be positive")

    @property
    def span(self) -> Dim:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: Dim) -> Dim:
        """How many windows there are on an axis of this length."""
        room = length + self.before + self.after - self.span
        count = room // self.stride + 1
        if self.ceil and self.stride > 1:
            # A window that would start in the padding after the end is left out.
            count = smin(ceildiv(room, self.stride) + 1, ceildiv(length + self.before, self.stride))
        if is_static(count) and count < 0:
            raise Malformed(f"a window of {self.span} does not fit an axis of size {length}")
        return nonnegative(count)

    def covered(self, count: Dim) -> Dim:
        """The length, without its padding, that so many windows cover exactly."""
        return (count - 1) * self.stride + self.span - self.before - self.after

    def position(self, window: Tensor, tap: Tensor) -> Tensor:
        """Where an element of a window lies on the axis without its padding."""
        return window * self.stride + tap * self.dilation - self.before

    def padded(self, before: Dim, after: Dim) -> Slide:
        return replace(self, before=before, after=after)


Window = Sequence[Slide]


def window_of(
    sizes: Sequence[Dim],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    before: Sequence[Dim] | None = None,
    after: Sequence[Dim] | None = None,
    *,
    ceil: bool = False,
) -> list[Slide]:
    """A Slide for each axis. Strides and dilations default to 1, and `after` to `before`."""
    rank = len(sizes)
    before = before or [0] * rank
    strides, dilations, after = strides or [1] * rank, dilations or [1] * rank, after or before
    if any(len(values) != rank for values in (strides, dilations, before, after)):
        raise Malformed(f"the strides, dilations or pads do not fit a window of {rank} axes")
    return [Slide(*values, ceil) for values in zip(sizes, strides, dilations, before, after, strict=True)]


def split_shape(x: Tensor, rank: int) -> tuple[Shape, Shape]:
    """The leading sizes, and the last `rank` ones."""
    if x.rank < rank:
        raise Malformed(f"shape {list(x.shape)} does not have {rank} spatial axes")
    return x.shape[: x.rank - rank], x.shape[x.rank - rank :]


def counts(window: Window, lengths: Sequence[Dim]) -> list[Dim]:
    return [slide.count(length) for slide, length in zip(window, lengths, strict=True)]


def fitted(window: Window, lengths: Sequence[Dim], totals: Sequence[Dim]) -> list[Slide]:
    """The window with exactly so many places, where output padding leaves room for more."""
    return [
        slide
        if slide.count(length) == total
        else replace(slide, after=slide.after + slide.covered(total) - length)
        for slide, length, total in zip(window, lengths, totals, strict=True)
    ]


def within(positions: Sequence[Tensor], lengths: Sequence[Dim]) -> Tensor:
    inside = as_tensor(True)
    for position, length in zip(positions, lengths, strict=True):
        inside &= (position >= 0) & (position < length)
    return inside


def padded(x: Tensor, window: Window, fill: Operand = 0, trailing: int = 0) -> Tensor:
    """`x` padded so that every window lies inside it. The window's axes are followed by `trailing` others."""
    lead = x.rank - len(window) - trailing
    after = list(map(_needed_after, window, x.shape[lead:]))
    before = [slide.before for slide in window]
    return pad(x, [0] * lead + before + [0] * trailing, [0] * lead + after + [0] * trailing, fill)


def _needed_after(slide: Slide, length: Dim) -> Dim:
    count = slide.count(length)
    overhang = slide.covered(count) - length
    if count == 1 and workaround("single-window"):
        return slide.after + overhang
    return slide.after + smax(overhang, 0) if slide.ceil else slide.after


def patches(x: Tensor, window: Window, fill: Operand = 0) -> Tensor:
    """The contents of every window, shaped `(*leading axes, *counts, *sizes)`."""
    return windows(
        padded(x, window, fill).settled(),
        counts(window, split_shape(x, len(window))[1]),
        [slide.size for slide in window],
        [slide.stride for slide in window],
        [slide.dilation for slide in window],
    )


def swap_groups(x: Tensor, rank: int) -> Tensor:
    """Exchanges the last `rank` axes with the `rank` before them."""
    axes = list(range(x.rank))
    return x.permute([*axes[: -2 * rank], *axes[-rank:], *axes[-2 * rank : -rank]])


def to_columns(x: Tensor, window: Window) -> Tensor:
    """im2col: `(*batch, channels * window size, number of windows)`."""
    rank = len(window)
    columns = swap_groups(patches(x, window), rank)
    return flatten(flatten(columns, x.rank), x.rank - rank - 1, x.rank)


def from_columns(columns: Tensor, window: Window, lengths: Sequence[Dim]) -> Tensor:
    """col2im, the adjoint of `to_columns`."""
    sizes = [slide.size for slide in window]
    channels = columns.shape[-2]
    for size in sizes:
        channels = channels // size
    blocks = columns.reshape((*columns.shape[:-2], channels, *sizes, *counts(window, lengths)))
    return overlap_add(swap_groups(blocks, len(window)), window, lengths)


@dataclass(frozen=True)
class Overlaps:
    """Each element of a tensor against each window that may hold it: the last axes run over those windows."""

    lead: list[Tensor]
    positions: list[Tensor]
    windows: list[Tensor]
    taps: list[Tensor]
    holds: Tensor

    def total(self, values: Tensor) -> Tensor:
        return reduce_sum(where(self.holds, values, as_tensor(0, values.dtype)), range(-len(self.windows), 0))


def overlaps(shape: Sequence[Dim], window: Window, totals: Sequence[Dim]) -> Overlaps:
    """Turns a sum over windows into a gather, which needs no atomics. `totals` are the numbers of windows."""
    rank = len(window)
    reach = [ceildiv(slide.size, slide.stride) if slide.dilation == 1 else slide.size for slide in window]
    points = grid([*shape, *reach])
    positions = points[-2 * rank : -rank]
    found = [_overlap(*each) for each in zip(window, positions, points[-rank:], strict=True)]
    indices, taps = [index for index, _ in found], [tap for _, tap in found]
    holds = within(indices, totals) & within(taps, [slide.size for slide in window])
    return Overlaps(points[: -2 * rank], positions, indices, taps, holds)


def _overlap(slide: Slide, position: Tensor, candidate: Tensor) -> tuple[Tensor, Tensor]:
    offset = position + slide.before
    if slide.dilation == 1:
        index = offset / slide.stride - candidate
        return index, offset - index * slide.stride
    start = offset - candidate * slide.dilation
    index = start / slide.stride
    return where(index * slide.stride == start, index, -1), candidate


def overlap_add(blocks: Tensor, window: Window, lengths: Sequence[Dim]) -> Tensor:
    """The adjoint of `patches`: every element of a window is added where it came from."""
    lead, inner = split_shape(blocks, 2 * len(window))
    at = overlaps([*lead, *lengths], window, inner[: len(window)])
    return at.total(take(blocks, *at.lead, *at.windows, *at.taps))
