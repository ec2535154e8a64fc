"""Smaller shapes. The reference says which shapes are valid, so only valid ones cost a check."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from harness.core.specimen import Crop, Shape, Specimen
from harness.triage.search import Search, compared

_Axis: TypeAlias = tuple[str, int]

_MAX_AXES = 16
_MAX_SIZES = 10


def shrink(search: Search, allowance: int) -> None:
    """Crops inputs and weights within `allowance` checks: all axes at once, and then one at a time."""
    end = search.checks.count + allowance

    def holds(axes: Sequence[_Axis], least: int) -> bool:
        if search.checks.count >= end:
            return False
        candidate = _smallest(search, axes, least)
        return candidate is not search.best and search.attempt(candidate, "smaller shapes")

    # Sizes of 1 come second, as they hide most faults in indexing.
    reached = next((least for least in (2, 8, 32) if holds(_axes(search.best), least)), None)
    if reached == 2:
        holds(_axes(search.best), 1)
    for axis in _axes(search.best):
        if not holds([axis], 1):
            while (size := _size(search.best.shapes(), axis)) > 3 and holds([axis], (size + 1) // 2):
                pass


def _size(shapes: Mapping[str, Shape], axis: _Axis) -> int:
    return shapes[axis[0]][axis[1]] if axis[0] in shapes else 0


def _axes(specimen: Specimen) -> list[_Axis]:
    """The axes that can be cropped, the longest first."""
    shapes = specimen.shapes()
    axes = [(name, index) for name, shape in shapes.items() for index, size in enumerate(shape) if size > 1]
    return sorted(axes, key=lambda axis: -_size(shapes, axis))


def _smallest(search: Search, axes: Sequence[_Axis], least: int) -> Specimen:
    """Each of these axes at its smallest valid size from `least` on."""
    specimen, shapes, anchors = search.best, search.best.shapes(), _anchors(search)
    for axis in axes[:_MAX_AXES]:
        for changed in _changes(shapes, axis, least, together_first=len(axes) > 1):
            if candidate := search.best.cropped(Crop(changed, anchors)):
                specimen, shapes = candidate, changed
                break
    return specimen


def _changes(
    shapes: Mapping[str, Shape], axis: _Axis, least: int, *, together_first: bool
) -> Iterator[dict[str, Shape]]:
    """Yields smaller shapes to try for one axis, alone and with all axes of the same size.

    Such axes are often tied to each other, and an op's attributes often allow only divisors of the size.
    """
    old = _size(shapes, axis)
    alike = {(name, i) for name, shape in shapes.items() for i, size in enumerate(shape) if size == old}
    groups = [alike, {axis}][: len(alike)]
    sizes = {least, least + 1, 4, 8, 16, *(size for size in range(least, old) if old % size == 0)}
    for new in sorted(size for size in sizes if least <= size < old)[:_MAX_SIZES]:
        for group in groups if together_first else reversed(groups):
            yield {
                name: tuple(new if (name, i) in group else size for i, size in enumerate(shape))
                for name, shape in shapes.items()
            }


def _anchors(search: Search) -> dict[Shape, Shape]:
    """The position of each output's worst error.

    Cropping keeps it, as the fault may lie in the values there.
    """
    anchors = {}
    for got, want in compared(search.failing.evaluation):
        if isinstance(got, np.ndarray) and isinstance(want, np.ndarray) and got.shape == want.shape:
            if not want.size or want.dtype.kind in "OSUTc":
                continue
            with np.errstate(all="ignore"):
                a, e = got.astype(np.float64), want.astype(np.float64)
                error = np.where((a == e) | (np.isnan(a) & np.isnan(e)), 0, np.abs(a - e))
            anchors[want.shape] = tuple(map(int, np.unravel_index(error.argmax(), want.shape)))
    return anchors
