"""Convolutions, and images as columns of patches."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.aten.registry import aten, rule
from harness.lowering.aten.window import Ints, per_axis, read_window
from harness.lowering.core import sliding
from harness.lowering.core.convolution import convolve, convolve_transposed, weight_gradient
from harness.lowering.core.dims import Dim
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor


@rule(aten.convolution, aten._convolution.default)
def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Sequence[Dim],
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    *_tuning: bool,
) -> Tensor:
    window = read_window(x.rank - 2, w.shape[2:], stride, padding, dilation)
    if not transposed:
        return convolve(x, w, bias, window, groups)
    axes = zip(window, x.shape[2:], per_axis(output_padding, len(window)), strict=True)
    lengths = [slide.covered(size) + more for slide, size, more in axes]
    return convolve_transposed(x, w, bias, window, lengths, groups)


@rule(aten.convolution_backward)
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    w: Tensor,
    _bias_sizes: Sequence[Dim] | None,
    stride: Ints,
    padding: Sequence[Dim],
    dilation: Ints,
    transposed: bool,
    _output_padding: Ints,
    groups: int,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    window = read_window(x.rank - 2, w.shape[2:], stride, padding, dilation)

    def for_input() -> Tensor:
        if not transposed:
            return convolve_transposed(grad, w, None, window, x.shape[2:], groups)
        return convolve(grad, w, None, sliding.fitted(window, grad.shape[2:], x.shape[2:]), groups)

    image, result = (grad, x) if transposed else (x, grad)
    return [
        for_input() if wanted[0] else None,
        weight_gradient(image, result, window, groups) if wanted[1] else None,
        reduce_sum(grad, [0, *range(2, grad.rank)]) if wanted[2] else None,
    ]


@rule(aten.conv_tbc)
def conv_tbc(x: Tensor, w: Tensor, bias: Tensor, pad: int) -> Tensor:
    window = sliding.window_of(w.shape[:1], before=[pad])
    return convolve(x.permute([1, 2, 0]), w.permute([2, 1, 0]), bias, window).permute([2, 0, 1])


@rule(aten.im2col)
def im2col(x: Tensor, size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor:
    return sliding.to_columns(x, read_window(2, size, stride, padding, dilation))


@rule(aten.col2im)
def col2im(
    x: Tensor, lengths: Sequence[Dim], size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Tensor:
    return sliding.from_columns(x, read_window(2, size, stride, padding, dilation), lengths)
