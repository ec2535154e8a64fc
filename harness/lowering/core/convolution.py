"""Convolutions. Images are `(batch, channels, *spatial)`, with any number of spatial axes.

Small floats accumulate in float32. Integers accumulate in their own type, so widen them first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from iree.compiler import ir

from harness.lowering.core import sliding
from harness.lowering.core.builder import workaround
from harness.lowering.core.contraction import contract, matmul
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim, Shape, is_static, nonnegative, product
from harness.lowering.core.elementwise import imag, make_complex, promoted, real, rounded
from harness.lowering.core.layout import along, flatten, move_axis, swap_axes, unflatten, with_shape
from harness.lowering.core.slicing import flip
from harness.lowering.core.sliding import Window
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed

# For 1, 2 and 3 spatial axes.
_CHANNELS_FIRST = ("conv_1d_ncw_fcw", "conv_2d_nchw_fchw", "conv_3d_ncdhw_fcdhw")
_CHANNELS_LAST = ("conv_1d_nwc_wcf", "conv_2d_nhwc_hwcf", "conv_3d_ndhwc_dhwcf")
_DEPTHWISE = ("depthwise_conv_1d_nwc_wc", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_3d_ndhwc_dhwc")

_SMALL_WORK = 2**20  # products; below this, compiling another kernel costs more than any form saves
_MAX_COLUMNS = 2**24  # elements that im2col may store where a named op would do without
_TILE = 8

Form = Callable[[Tensor, Tensor, Window, Shape], Tensor]


def convolve(x: Tensor, w: Tensor, bias: Tensor | None, window: Window, groups: int = 1) -> Tensor:
    """Convolves `x` with the weights `w`. `w` is `(filters, channels // groups, *window sizes)`."""
    _check(x, w, window, groups)
    (x, w), dtype = promoted(x, w)
    x = with_shape(x, (x.shape[0], w.shape[1] * groups, *x.shape[2:]))
    return rounded(_biased(_convolve(x, w, window, groups), bias), dtype)


def _check(x: Tensor, w: Tensor, window: Window, groups: int) -> None:
    if not x.rank == w.rank == len(window) + 2 or not window:
        raise Malformed(f"weights of shape {list(w.shape)} do not fit an input of shape {list(x.shape)}")
    if groups < 1 or (is_static(w.shape[0]) and w.shape[0] % groups):
        raise Malformed(f"weights of shape {list(w.shape)} cannot be split into {groups} groups")


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + along(bias, 1, y)


def _convolve(x: Tensor, w: Tensor, window: Window, groups: int) -> Tensor:
    if x.dtype.is_complex:
        p, q, r, s = (_convolve(f(x), g(w), window, groups) for f in (real, imag) for g in (real, imag))
        return make_complex(p - s, q + r)
    shape = (x.shape[0], w.shape[0], *sliding.counts(window, x.shape[2:]))
    w = with_shape(w, (*w.shape[:2], *(slide.size for slide in window)))
    if x.size == 0 or w.size == 0 or 0 in shape:
        return full(shape, 0, x.dtype)
    return _fastest_form(w, window, groups, shape)(x, w, window, shape)


def _fastest_form(w: Tensor, window: Window, groups: int, shape: Shape) -> Form:
    """Chooses how a convolution is emitted. docs/internals/vision-ops.md lists the choices."""
    if len(window) > len(_CHANNELS_FIRST) or product(w.shape[2:]) == 1:
        return _by_columns
    if groups > 1:
        return _depthwise if w.shape[:2] == (groups, 1) else _by_columns
    columns = shape[0] * product(w.shape[1:]) * product(shape[2:])
    if not is_static(columns, shape[1]):
        return _channels_last
    if columns * shape[1] < _SMALL_WORK:
        return _channels_first
    if (shape[-1] % _TILE or workaround("tiled-convolutions")) and columns <= _MAX_COLUMNS:
        return _by_columns
    return _channels_first if window[-1].stride == 1 else _channels_last


def _channels_first(x: Tensor, w: Tensor, window: Window, shape: Shape) -> Tensor:
    return _named(_CHANNELS_FIRST, sliding.padded(x, window), w, shape, window)


def _channels_last(x: Tensor, w: Tensor, window: Window, shape: Shape) -> Tensor:
    return _on_pixels(_CHANNELS_LAST, x, w.permute([*range(2, w.rank), 1, 0]), window, shape)


def _depthwise(x: Tensor, w: Tensor, window: Window, shape: Shape) -> Tensor:
    return _on_pixels(_DEPTHWISE, x, move_axis(w[:, 0], 0, -1), window, shape)


def _on_pixels(names: Sequence[str], x: Tensor, w: Tensor, window: Window, shape: Shape) -> Tensor:
    pixels = sliding.padded(move_axis(x, 1, -1), window, trailing=1)
    return move_axis(_named(names, pixels, w, (shape[0], *shape[2:], shape[1]), window), -1, 1)


def _named(names: Sequence[str], x: Tensor, w: Tensor, shape: Shape, window: Window) -> Tensor:
    def attribute(values: list[int]) -> ir.Attribute:
        return ir.DenseElementsAttr.get(np.array(values, np.int64))

    strides, dilations = [slide.stride for slide in window], [slide.dilation for slide in window]
    name = f"linalg.{names[len(window) - 1]}"
    return contract(name, x, w, shape, strides=attribute(strides), dilations=attribute(dilations))


def _grouped(x: Tensor, axis: int, groups: int) -> Tensor:
    return unflatten(x, axis, [groups, x.shape[axis] // groups])


def _by_columns(x: Tensor, w: Tensor, window: Window, shape: Shape) -> Tensor:
    groups, depth = x.shape[1] // w.shape[1], product(w.shape[1:])
    blocks = sliding.swap_groups(sliding.patches(x, window), len(window))
    columns = blocks.reshape((shape[0], groups, depth, product(shape[2:])))
    return matmul(w.reshape((groups, shape[1] // groups, depth)), columns).reshape(shape)


def convolve_transposed(
    x: Tensor, w: Tensor, bias: Tensor | None, window: Window, lengths: Sequence[Dim], groups: int = 1
) -> Tensor:
    """The adjoint of `convolve` on an image of these spatial `lengths`, and so its gradient for the input.

    `w` is `(channels of x, channels of the result // groups, *window sizes)`.
    """
    _check(x, w, window, groups)
    (x, w), dtype = promoted(x, w)
    w = _grouped(with_shape(w, (*w.shape[:2], *(slide.size for slide in window))), 0, groups)
    x = with_shape(x, (x.shape[0], groups * w.shape[1], *x.shape[2:]))
    lengths = list(map(nonnegative, lengths))
    method = _by_flipping if all(slide.stride == 1 for slide in window) else _by_overlap
    return rounded(_biased(method(x, w, window, lengths), bias), dtype)


def _by_flipping(x: Tensor, w: Tensor, window: Window, lengths: Sequence[Dim]) -> Tensor:
    mirrored = [
        slide.padded(slide.span - 1 - slide.before, length + slide.before - size)
        for slide, length, size in zip(window, lengths, x.shape[2:], strict=True)
    ]
    filters = flatten(swap_axes(flip(w, range(3, w.rank)), 1, 2), 0, 2)
    return _convolve(x, filters, mirrored, int(w.shape[0]))


def _by_overlap(x: Tensor, w: Tensor, window: Window, lengths: Sequence[Dim]) -> Tensor:
    """A transposed convolution as a matrix product and col2im.

    Spreading `x` out with zeros instead would multiply the work by the strides.
    """
    groups, channels, filters, *sizes = w.shape
    pixels = x.reshape((x.shape[0], groups, channels, product(x.shape[2:])))
    columns = matmul(swap_axes(flatten(w, 2)), pixels)
    blocks = columns.reshape((x.shape[0], groups * filters, *sizes, *x.shape[2:]))
    return sliding.overlap_add(sliding.swap_groups(blocks, len(window)), window, lengths)


def weight_gradient(x: Tensor, gradient: Tensor, window: Window, groups: int = 1) -> Tensor:
    """The gradient of `convolve` for its weights, from its input and the gradient of its result."""
    (x, gradient), dtype = promoted(x, gradient)
    rank, sizes = len(window), [slide.size for slide in window]
    exact = sliding.fitted(window, x.shape[2:], gradient.shape[2:])
    samples = x.shape[0] * product(gradient.shape[2:])
    channels, filters = x.shape[1] // groups, gradient.shape[1] // groups
    blocks = sliding.patches(_grouped(x, 1, groups), exact)
    blocks = move_axis(move_axis(blocks, 2, 2 + rank), 1, 0)
    rows = swap_axes(gradient, 0, 1).reshape((groups, filters, samples))
    result = matmul(rows, blocks.reshape((groups, samples, channels * product(sizes))))
    return rounded(result.reshape((gradient.shape[1], channels, *sizes)), dtype)
