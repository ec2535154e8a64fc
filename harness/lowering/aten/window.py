"""The arguments that convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from harness.lowering.core.dims import Dim
from harness.lowering.core.sliding import Slide, window_of

Ints = Sequence[int]
T = TypeVar("T")


def per_axis(values: Sequence[T], rank: int) -> list[T]:
    """A list with a value for each axis. A single value is repeated."""
    return list(values) * rank if len(values) == 1 else list(values)


def read_window(
    rank: int,
    sizes: Sequence[Dim],
    stride: Ints,
    padding: Sequence[Dim],
    dilation: Ints = (1,),
    ceil: bool = False,
) -> list[Slide]:
    """The window that PyTorch's arguments describe. With no stride, the stride is the window's size."""
    strides = [int(step) for step in per_axis(stride or sizes, rank)]
    return window_of(
        per_axis(sizes, rank), strides, per_axis(dilation, rank), per_axis(padding, rank), ceil=ceil
    )
