"""Regions of interest, and non-maximum suppression."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from harness.lowering.core.control import iterate, loop
from harness.lowering.core.creation import arange, as_tensor, full, grid
from harness.lowering.core.dims import Dim, Shape, clamp, less, nonnegative
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import add, clip, maximum, minimum, rounded, sign, where
from harness.lowering.core.functions import ceil, floor, trunc
from harness.lowering.core.indexing import take, unravel_index
from harness.lowering.core.layout import flatten, with_shape
from harness.lowering.core.ordering import cumulate, search_sorted
from harness.lowering.core.reduction import best, reduce_max, reduce_sum
from harness.lowering.core.resampling import to_index
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import scalar_or
from harness.lowering.onnx.registry import Node, rule

# In non-maximum suppression a box's fate is its own index while it is a candidate, then one of these.
_DROPPED = -1
_PICKED = -2  # less the round in which it was picked


def _fold_cells(
    shape: Shape,
    counts: Sequence[Tensor],
    initial: Tensor,
    combine: Callable[[Tensor, Tensor], Tensor],
    cell: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Combines `cell(row, column)` over each element's own rectangle. An empty one gives 0."""
    rows, columns = counts

    def step(row: Tensor, column: Tensor, total: Tensor) -> list[Tensor]:
        last = column + 1 == columns
        return [where(last, row + 1, row), where(last, 0, column + 1), combine(total, cell(row, column))]

    total = iterate(shape, [0, 0, initial], lambda row, *_: (row < rows) & (columns > 0), step)[2]
    return where((rows > 0) & (columns > 0), total, 0)


def _neighbours(point: Tensor, length: Dim) -> list[tuple[Tensor, Tensor]]:
    """The two indices around a point, and their weights. The edge repeats for one element."""
    near = (point >= -1) & (point <= length)
    point = where(near, clip(point, 0, length - 1), 0)
    low, part = point.to(int64), point - floor(point)
    return [(low, where(near, 1 - part, 0)), (low + 1, where(near, part, 0))]


@rule("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    node: Node,
) -> Tensor:
    transformation = coordinate_transformation_mode or (
        "half_pixel" if node.opset >= 16 else "output_half_pixel"
    )
    if mode not in ("avg", "max") or transformation not in ("half_pixel", "output_half_pixel"):
        raise Malformed(f"unknown mode {mode!r} or coordinate_transformation_mode {transformation!r}")
    shifted = transformation == "half_pixel"
    shape = (rois.shape[0], x.shape[1], output_height, output_width)
    roi, channel, *bins = grid(shape)
    left, top, right, bottom = (
        take(rois, roi, i).widened() * spatial_scale - 0.5 * shifted for i in range(4)
    )
    extents = [extent if shifted else maximum(extent, 1) for extent in (bottom - top, right - left)]
    steps = [extent / size for extent, size in zip(extents, shape[2:], strict=True)]
    counts = [as_tensor(sampling_ratio) if sampling_ratio > 0 else to_index(ceil(step)) for step in steps]
    image, combine = take(batch_indices, roi), add if mode == "avg" else maximum

    def cell(*taps: Tensor) -> Tensor:
        """As in ONNX's test data, `max` takes the largest weighted corner, not their sum."""
        axes = zip((top, left), bins, steps, taps, counts, x.shape[2:], strict=True)
        around = [
            _neighbours(start + index * step + (tap.to(step.dtype) + 0.5) * step / count, length)
            for start, index, step, tap, count, length in axes
        ]
        corners = itertools.product(*around)
        return functools.reduce(
            combine, (u * v * take(x, image, channel, i, j) for (i, u), (j, v) in corners)
        )

    initial = as_tensor(0 if mode == "avg" else -float("inf"), left.dtype)
    total = _fold_cells(shape, counts, initial, combine, cell)
    return rounded(total / maximum(counts[0] * counts[1], 1) if mode == "avg" else total, x.dtype)


@rule("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    shape = (rois.shape[0], x.shape[1], *pooled_shape)
    roi, channel, *bins = grid(shape)
    scaled = [take(rois, roi, i).widened() * spatial_scale for i in range(1, 5)]
    left, top, right, bottom = (trunc(value + 0.5 * sign(value)) for value in scaled)
    starts, counts = [], []
    for low, high, index, size, length in zip(
        (top, left), (bottom, right), bins, shape[2:], x.shape[2:], strict=True
    ):
        step = maximum(high - low + 1, 1) / size
        start, stop = (
            clip(to_index(low + edge), 0, length) for edge in (floor(index * step), ceil((index + 1) * step))
        )
        starts.append(start)
        counts.append(stop - start)
    image = to_index(take(rois, roi, 0).widened())

    def cell(row: Tensor, column: Tensor) -> Tensor:
        return take(x, image, channel, starts[0] + row, starts[1] + column).widened()

    return rounded(
        _fold_cells(shape, counts, as_tensor(-float("inf"), x.dtype.compute), maximum, cell), x.dtype
    )


def _sides(boxes: Tensor, batch: Tensor, box: Tensor, centred: bool) -> list[tuple[Tensor, Tensor]]:
    """Where a box starts and stops along both axes."""
    pairs = [(take(boxes, batch, box, axis), take(boxes, batch, box, axis + 2)) for axis in range(2)]
    return [(a - b / 2, a + b / 2) if centred else (minimum(a, b), maximum(a, b)) for a, b in pairs]


def _overlap(a: Sequence[tuple[Tensor, Tensor]], b: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Intersection over union."""
    height, width = (minimum(p[1], q[1]) - maximum(p[0], q[0]) for p, q in zip(a, b, strict=True))
    first, second = ((box[0][1] - box[0][0]) * (box[1][1] - box[1][0]) for box in (a, b))
    return where((height > 0) & (width > 0), height * width / (first + second - height * width), 0)


@rule("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each round picks the best box left in every class of every image, so no pairwise table is needed."""
    rounds = clamp(as_tensor(scalar_or(max_output_boxes_per_class, 0)).item(), 0, scores.shape[2])
    allowed = scalar_or(iou_threshold, 0)
    least = None if score_threshold is None else scalar_or(score_threshold, -float("inf"))
    if rounds == 0 or scores.size == 0:
        return full((0, 3), 0, int64)
    boxes = with_shape(boxes, (scores.shape[0], scores.shape[2], 4)).settled()
    batch, kind, box = grid(scores.shape)
    sides = functools.partial(_sides, boxes, batch, centred=bool(center_point_box))

    def pick(fates: Tensor, turn: Dim, _: Dim) -> list[Tensor | Dim]:
        winners = best(scores, fates, 2)[1]
        winner = take(winners, batch, kind)
        overlaps = _overlap(sides(box), sides(winner)) > allowed
        fates = where(box == winner, _PICKED - turn, where(overlaps & (fates >= 0), _DROPPED, fates))
        return [fates, turn + 1, reduce_max(winners).item()]

    state: list[Tensor | Dim] = [box if least is None else where(scores > least, box, _DROPPED), 0, 0]
    fates, *_ = loop(state, lambda _, turn, found: less(turn, rounds) * less(-1, found), pick)
    return _selected_indices(fates)


def _selected_indices(fates: Tensor) -> Tensor:
    """A row of image, class and box for each box that was picked, in the order of picking."""
    lanes = flatten(fates, 0, 2)
    counts = reduce_sum((lanes <= _PICKED).to(int64), 1)
    ends, total = cumulate(counts, 0), nonnegative(reduce_sum(counts).item())
    lane = search_sorted(ends, arange(total), right=True).settled()
    row, box = grid((total, lanes.shape[1]))
    own = take(lane, row)
    turn = row - take(ends, own) + take(counts, own)
    chosen = reduce_max(where(take(lanes, own, box) == _PICKED - turn, box, 0), 1)
    row, column = grid((total, 3))
    image, kind = unravel_index(take(lane, row), fates.shape[:2])
    return where(column == 0, image, where(column == 1, kind, take(chosen, row)))
