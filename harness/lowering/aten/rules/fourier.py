"""Fourier transforms. PyTorch's own code brings `torch.fft` and `stft` down to these three."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core import fourier
from harness.lowering.core.creation import arange, as_tensor
from harness.lowering.core.dims import Dim, product
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import imag, make_complex, real, where
from harness.lowering.core.fourier import Signal
from harness.lowering.core.functions import rsqrt
from harness.lowering.core.tensor import Operand, Tensor


def _over(x: Signal, axes: Sequence[int], *, inverse: bool) -> Signal:
    for axis in axes:
        x = fourier.transform(x, x[0].axis(axis), inverse=inverse)
    return x


def _normalized(y: Tensor, mode: int, sizes: Sequence[Dim]) -> Tensor:
    count = as_tensor(product(sizes), float64)
    return (y, y * rsqrt(count), y * (1 / count))[mode]


@rule(aten._fft_c2c)
def complex_to_complex(x: Tensor, axes: list[int], normalization: int, forward: bool) -> Tensor:
    y = _over((real(x), imag(x)), axes, inverse=not forward)
    return make_complex(*(_normalized(part, normalization, [x.shape[a] for a in axes]) for part in y))


@rule(aten._fft_r2c)
def real_to_complex(x: Tensor, axes: list[int], normalization: int, onesided: bool) -> Tensor:
    y = _over((x, imag(x)), axes[-1:], inverse=False)
    y = _over(fourier.one_sided(y, x.axis(axes[-1])) if onesided else y, axes[:-1], inverse=False)
    return make_complex(*(_normalized(part, normalization, [x.shape[a] for a in axes]) for part in y))


@rule(aten._fft_c2r)
def complex_to_real(x: Tensor, axes: list[int], normalization: int, length: Dim) -> Tensor:
    half = _over((real(x), imag(x)), axes[:-1], inverse=True)
    y, _ = _over(fourier.two_sided(half, x.axis(axes[-1]), length), axes[-1:], inverse=True)
    return _normalized(y, normalization, [y.shape[a] for a in axes])


@rule(aten.fft_fftfreq)
def frequencies(count: int, spacing: Operand) -> Tensor:
    bins = arange(count)
    return where(2 * bins < count, bins, bins - count).to(float64) / count / spacing


@rule(aten.fft_rfftfreq)
def one_sided_frequencies(count: int, spacing: Operand) -> Tensor:
    return arange(count // 2 + 1).to(float64) / count / spacing
