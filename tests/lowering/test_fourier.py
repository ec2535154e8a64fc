"""Fourier transforms against NumPy's, at lengths that take each path."""

import numpy as np
from lowering.node_batches import Call, check_calls, jit_lowered, model_of
from lowering.support import assert_same, floats

from harness.core.case import Tolerance
from harness.lowering import lower_onnx

_EXACT = Tolerance(rtol=1e-11, atol=1e-11)


def _pairs(z):
    return np.stack([z.real, z.imag], -1)


def _dft(length):
    x = floats(2, length, 2, dtype=np.float64)
    return Call("DFT", [x], expected=[_pairs(np.fft.fft(x[..., 0] + 1j * x[..., 1]))])


def test_static_lengths():
    check_calls([_dft(length) for length in (1, 7, 400, 2 * 257)], tolerance=_EXACT)


def test_a_long_transform_on_iree():
    check_calls([_dft(2**14 * 3)], iree=True, tolerance=Tolerance(rtol=1e-10, atol=1e-10))


def test_one_module_takes_any_length_and_axis():
    x = floats(5, 6, 2, dtype=np.float64)
    model, _ = model_of([Call("DFT", [x, np.array(1), np.array(0)], {"inverse": 1})], dynamic=True)
    inverse = jit_lowered(lower_onnx(model))
    for length, axis in [*((n, n % 2) for n in range(1, 28)), (49, 0), (263, 1), (1024, 0), (3 * 1009, 1)]:
        expected = np.fft.ifft(x[..., 0] + 1j * x[..., 1], length, axis)
        assert_same(inverse(x, np.array(length), np.array(axis)), [_pairs(expected)], _EXACT)


def test_real_signals_of_odd_and_padded_length():
    x, half = floats(2, 5, 1, dtype=np.float64), floats(2, 4, 2, dtype=np.float64)
    bins, real = half[..., 0] + 1j * half[..., 1], {"onesided": 1, "inverse": 1}
    calls = [Call("DFT", [x, np.array(9)], {"onesided": 1}, expected=[_pairs(np.fft.rfft(x[..., 0], 9))])]
    calls += [
        Call("DFT", [half, np.array(n)], real, expected=[np.fft.irfft(bins, n)[..., None]]) for n in (5, 12)
    ]
    check_calls(calls, tolerance=_EXACT)
