"""Convolutions."""

from __future__ import annotations

from harness.lowering.core import convolution, sliding
from harness.lowering.core.creation import full, grid
from harness.lowering.core.dims import Dim, nonnegative, smax
from harness.lowering.core.functions import sigmoid
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import along, with_shape
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.slicing import concat, narrow
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import Node, rule
from harness.lowering.onnx.window import Ints, centred, read_window


@rule("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = read_window(x.shape[2:], kernel_shape or w.shape[2:], strides, dilations, pads, auto_pad)
    return convolution.convolve(x, w, bias, window, group)


@rule("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    spatial, same = x.shape[2:], auto_pad.startswith("SAME")
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Malformed(f"unknown auto_pad {auto_pad!r}")
    pads = pads if auto_pad in ("", "NOTSET") and not output_shape else ()
    window = read_window(spatial, kernel_shape or w.shape[2:], strides, dilations, pads)
    extra = output_padding or [0] * len(window)
    if len(extra) != len(window) or len(output_shape) not in (0, len(window), x.rank):
        raise Malformed(f"output_padding or output_shape does not fit {len(window)} spatial axes")
    whole = [slide.covered(size) + more for slide, size, more in zip(window, spatial, extra, strict=True)]
    lengths: list[Dim] = whole
    if output_shape or same:
        strided = [size * slide.stride for slide, size in zip(window, spatial, strict=True)]
        lengths = [*output_shape[-len(window) :]] or strided
        window = [
            centred(slide, smax(size - length, 0), auto_pad)
            for slide, size, length in zip(window, whole, lengths, strict=True)
        ]
    return convolution.convolve_transposed(x, w, bias, window, lengths, group)


@rule("Col2Im")
def col2im(
    columns: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
    node: Node,
) -> Tensor:
    known = [len(dilations), len(pads) // 2, len(strides), image_shape.size, block_shape.size]
    rank = next((n for n in known if isinstance(n, int) and n), 0) or node.declared_rank() - 2
    lengths, sizes = ([*map(nonnegative, with_shape(v, [rank]).dims())] for v in (image_shape, block_shape))
    window = read_window(lengths, sizes, strides, dilations, pads)
    return sliding.from_columns(columns, window, lengths)


@rule("CausalConvWithState")
def causal_conv_with_state(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    """The standard's body needs a static number of channels, as it makes them the groups of a Conv."""
    if activation not in ("none", "silu", "swish"):
        raise Malformed(f"unknown activation {activation!r}")
    batch, channels, length = x.shape
    taps = w.shape[2]
    history = (batch, channels, nonnegative((taps - 1) * dilation))
    samples = concat([full(history, 0, x.dtype) if past is None else with_shape(past, history), x], 2)
    b, c, t, j = grid((batch, channels, length, taps))
    z = reduce_sum(take(samples, b, c, t + j * dilation) * take(w, c, 0, j), 3)
    z = z if bias is None else z + along(bias, 1, z)
    return z if activation == "none" else z * sigmoid(z), narrow(samples, 2, length, history[2])
