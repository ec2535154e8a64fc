"""Fourier transforms, windows and mel filters."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from harness.lowering.core import fourier
from harness.lowering.core.builder import current
from harness.lowering.core.creation import arange, full, grid
from harness.lowering.core.dims import Dim, equal, less, nonnegative, pick, product, select, smax
from harness.lowering.core.dtypes import DType, float64
from harness.lowering.core.elementwise import where
from harness.lowering.core.fourier import Signal
from harness.lowering.core.functions import expm1, floor, log1p
from harness.lowering.core.indexing import take
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import checked_axis
from harness.lowering.onnx.protos import dtype_of
from harness.lowering.onnx.registry import LATEST, rule


def _parts(x: Tensor, *indices: Tensor) -> Signal:
    """The numbers at these indices. The last axis holds a real part, and perhaps an imaginary one."""
    current().require(less(0, x.shape[-1]) * less(x.shape[-1], 3), "the last axis must have size 1 or 2")
    re = take(x, *indices, 0).to(float64)
    return re, full(re.shape, 0, float64) if x.shape[-1] == 1 else where(
        x.shape[-1] > 1, take(x, *indices, 1), 0
    )


def _joined(x: Signal, dtype: DType, parts: int = 2) -> Tensor:
    re, im = (part[..., None].expand((*part.shape, parts)) for part in x)
    return where(re.iota(-1) == 0, re, im).to(dtype)


def _length(x: Tensor, what: str) -> Dim:
    current().require(less(0, length := x.item()), f"{what} must be positive")
    return smax(length, 1)


def _transform(x: Tensor, axis: int, dft_length: Tensor | None, inverse: bool, onesided: bool) -> Tensor:
    to_real = inverse and onesided
    length = nonnegative(2 * (x.shape[axis] - 1)) if to_real else x.shape[axis]
    length = length if dft_length is None else _length(dft_length, "dft_length")
    signal = (fourier.two_sided if to_real else fourier.resized)(_parts(x, *grid(x.shape[:-1])), axis, length)
    re, im = fourier.transform(signal, axis, inverse=inverse)
    if inverse:
        return _joined((re / length, im / length), x.dtype, 1 if to_real else 2)
    return _joined(fourier.one_sided((re, im), axis) if onesided else (re, im), x.dtype)


def _dft(x: Tensor, dft_length: Tensor | None, axis: Dim, inverse: int, onesided: int) -> Tensor:
    axis, sizes = checked_axis(axis, x.rank), x.shape[:-1]
    current().require(less(axis, x.rank - 1), "the last axis holds the parts of a number, not a signal")
    if isinstance(axis, int):
        return _transform(x, axis, dft_length, bool(inverse), bool(onesided))
    before = product(select(less(a, axis), dim, 1) for a, dim in enumerate(sizes))
    after = product(select(less(axis, a), dim, 1) for a, dim in enumerate(sizes))
    lanes = x.reshape((before, pick(axis, sizes), after, x.shape[-1]))
    y = _transform(lanes, 1, dft_length, bool(inverse), bool(onesided))
    return y.reshape([*(select(equal(a, axis), y.shape[1], dim) for a, dim in enumerate(sizes)), y.shape[3]])


@rule("DFT", opsets=range(17, 20))
def dft_with_axis_attribute(
    x: Tensor, dft_length: Tensor | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return _dft(x, dft_length, axis, inverse, onesided)


@rule("DFT", opsets=range(20, LATEST))
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    return _dft(x, dft_length, -2 if axis is None else axis.item(), inverse, onesided)


@rule("STFT")
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    if x.rank not in (2, 3):
        raise Malformed(f"the signal must have rank 3, not {x.rank}")
    x = x[..., None] if x.rank == 2 else x  # as PyTorch exports a real signal
    step, length = _length(frame_step, "frame_step"), x.shape[1] if window is None else window.shape[0]
    if window is None and frame_length is not None:
        length = _length(frame_length, "frame_length")
    elif frame_length is not None:
        current().require(equal(frame_length.item(), length), "frame_length is not the length of the window")
    current().require(less(length - 1, x.shape[1]), "a frame is longer than the signal")
    batch, frame, offset = grid([x.shape[0], nonnegative((x.shape[1] - length) // step + 1), length])
    re, im = _parts(x, batch, frame * step + offset)
    spectrum = fourier.transform((re, im) if window is None else (re * window, im * window), 2)
    return _joined(fourier.one_sided(spectrum, 2) if onesided else spectrum, x.dtype)


def _cosine_window(
    coefficients: Sequence[float], size: Tensor, *, periodic: int = 1, output_datatype: int = 1
) -> Tensor:
    count = nonnegative(size.item())
    period = count if periodic else count - 1
    y = full([count], coefficients[0], float64)
    for harmonic, coefficient in enumerate(coefficients[1:], 1):
        y += coefficient * fourier.unit_root(arange(count) * harmonic, period)[0]
    return y.to(dtype_of(output_datatype))


rule("HannWindow")(functools.partial(_cosine_window, (0.5, -0.5)))
rule("BlackmanWindow")(functools.partial(_cosine_window, (0.42, -0.5, 0.08)))
rule("HammingWindow", opsets=range(17, 29))(functools.partial(_cosine_window, (25 / 46, -21 / 46)))


@rule("HammingWindow", opsets=range(29, LATEST))
def hamming_window(size: Tensor, *, alpha: float = 0.54, beta: float = 0.46, **attributes: int) -> Tensor:
    return _cosine_window((alpha, -beta), size, **attributes)


@rule("MelWeightMatrix")
def mel_weight_matrix(
    bands: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    """Triangles whose corners are evenly spaced in mels, and rounded down to bins."""
    count, length = nonnegative(bands.item()), nonnegative(dft_length.item())
    start, stop = (log1p(hertz.scalar().to(float64) / 700) for hertz in (low, high))
    hertz = 700 * expm1(start + arange(count + 2) * ((stop - start) / (count + 2)))
    corners = floor(hertz * (length + 1) / sample_rate.scalar()).settled()
    bin_, band = grid([length // 2 + 1, count])
    left, centre, right = (take(corners, band + corner) for corner in range(3))
    slope = where(bin_ < centre, (bin_ - left) / (centre - left), (right - bin_) / (right - centre))
    weight = where(bin_ == centre, 1, where((bin_ > left) & (bin_ < right), slope, 0))
    return weight.to(dtype_of(output_datatype))
