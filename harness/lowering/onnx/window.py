"""The attributes that convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core.dims import Dim, ceildiv, smax
from harness.lowering.core.sliding import Slide, window_of
from harness.lowering.errors import Malformed

Ints = Sequence[int]


def read_window(
    lengths: Sequence[Dim],
    sizes: Sequence[Dim],
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Slide]:
    """The window that these attributes describe, on an image of these spatial `lengths`."""
    rank = len(lengths)
    if len(sizes) != rank or len(pads) not in (0, 2 * rank):
        raise Malformed(f"the kernel's shape or the pads do not fit an input with {rank} spatial axes")
    if auto_pad in ("NOTSET", ""):
        return window_of(sizes, strides, dilations, pads[:rank], pads[rank:], ceil=bool(ceil_mode))
    if auto_pad == "VALID":
        return window_of(sizes, strides, dilations, ceil=bool(ceil_mode))
    if auto_pad not in ("SAME_UPPER", "SAME_LOWER"):
        raise Malformed(f"unknown auto_pad {auto_pad!r}")
    return [
        centred(slide, smax(slide.covered(ceildiv(length, slide.stride)) - length, 0), auto_pad)
        for slide, length in zip(window_of(sizes, strides, dilations), lengths, strict=True)
    ]


def pool_window(
    lengths: Sequence[Dim],
    sizes: Ints,
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    ceil_mode: int,
) -> list[Slide]:
    """Where SAME leaves part of an axis unused, onnxruntime's pools share that part between both ends."""
    window = read_window(lengths, sizes, strides, dilations, pads, auto_pad, ceil_mode)
    for axis, (slide, length) in enumerate(zip(window, lengths, strict=True)):
        if auto_pad.startswith("SAME") and slide.stride > int(slide.span) + 1:
            unused = length - slide.covered(ceildiv(length, slide.stride))
            shift = smax(unused - (auto_pad == "SAME_LOWER"), 0) // 2
            window[axis] = slide.padded(slide.before - shift, slide.after)
    return window


def centred(slide: Slide, total: Dim, auto_pad: str) -> Slide:
    """Shares `total` padding between both ends. SAME_UPPER puts an odd element at the end."""
    half = total // 2
    return slide.padded(half, total - half) if auto_pad == "SAME_UPPER" else slide.padded(total - half, half)
