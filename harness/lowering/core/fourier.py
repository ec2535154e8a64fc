"""The discrete Fourier transform, of any length, even one that is known only at run time.

It is a loop over one kernel, with a pass for each factor of the length; a length with a large prime factor
becomes a convolution of a friendlier one. Signals are pairs of float64 tensors, so a float32 result is good
to its last place, however much cancels.
"""

from __future__ import annotations

import math
from typing import TypeAlias

from harness.lowering.core.control import cond, iterate, loop, together
from harness.lowering.core.creation import arange, as_tensor, grid
from harness.lowering.core.dims import Dim, equal, less, nonnegative, select, smax
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.layout import with_shape
from harness.lowering.core.slicing import narrow, replaced
from harness.lowering.core.tensor import Tensor
from harness.lowering.core.trigonometry import sin_cos_of_turns

Signal: TypeAlias = tuple[Tensor, Tensor]  # the real and the imaginary part

_ONE_PASS = 32  # up to this static length, the defining sum is as quick, and compiles to less
_LARGEST_RADIX = 256


def unit_root(numerator: Tensor, denominator: Dim) -> Signal:
    """`exp(2πi * numerator / denominator)`. The angle is reduced in integers, where nothing is lost."""
    denominator = smax(denominator, 1)
    turns = (8 * numerator + denominator) / (2 * denominator)
    rest = (4 * numerator - turns * denominator).to(float64)
    sine, cosine = sin_cos_of_turns(turns, rest / denominator * (math.pi / 2))
    return cosine, sine


def _stored(x: Signal) -> Signal:
    re, im = x if x[0].constant() is not None else together(*x)
    return re.settled(), im.settled()


def _times(a: Signal, b: Signal) -> Signal:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _conjugate(x: Signal) -> Signal:
    return x[0], -x[1]


def _at(table: Signal, index: Tensor) -> Signal:
    return take(table[0], index), take(table[1], index)


def _along(x: Signal, index: Tensor, axis: int) -> Signal:
    return take_along(x[0], index, axis), take_along(x[1], index, axis)


def _positions(x: Signal, axis: int, length: Dim) -> Tensor:
    return grid(replaced(x[0].shape, axis, length))[axis]


def resized(x: Signal, axis: int, length: Dim) -> Signal:
    """The signal, cut or filled up with zeros to this length."""
    if x[0].shape[axis] == length:
        return x
    index = _positions(x, axis, length)
    re, im = (where(index < part.shape[axis], take_along(part, index, axis), 0) for part in x)
    return re, im


def one_sided(x: Signal, axis: int) -> Signal:
    """The half of a real signal's spectrum that implies the rest."""
    bins = x[0].shape[axis] // 2 + 1
    return narrow(x[0], axis, 0, bins), narrow(x[1], axis, 0, bins)


def two_sided(x: Signal, axis: int, length: Dim) -> Signal:
    """The inverse of `one_sided`. Bins that are missing are zero."""
    index = _positions(x, axis, length)
    mirrored = 2 * index > length
    source = where(mirrored, length - index, index)
    re, im = (where(source < x[0].shape[axis], part, 0) for part in _along(x, source, axis))
    return re, where(mirrored, -im, im)


def _merge(x: Signal, axis: int, roots: Signal, done: Dim, radix: Dim) -> Signal:
    """Stockham's pass: from interleaved transforms of length `done` to ones of length `done * radix`."""
    length, index = x[0].shape[axis], x[0].iota(axis)
    ways = smax(length // (done * radix), 1)
    frequency = index / ways
    first = index - frequency * ways + (frequency - frequency / done * done) * (ways * radix)

    def add(term: Tensor, angle: Tensor, re: Tensor, im: Tensor) -> list[Tensor]:
        part = _times(_along(x, first + term * ways, axis), _at(roots, angle))
        angle += frequency * ways
        return [term + 1, where(angle < length, angle, angle - length), re + part[0], im + part[1]]

    zero = as_tensor(0, float64)
    *_, re, im = iterate(index.shape, [0, 0, zero, zero], lambda term, *_: term < radix, add)
    return _stored((re, im))


def _radix(rest: Dim) -> Dim:
    """4 if that divides `rest`, else its least prime factor."""
    start = select(equal(rest % 4, 0), 4, 2)
    [factor] = loop([start], lambda p: less(0, rest % smax(p, 1)) * less(p * p, rest), lambda p: [p + 1])
    return smax(select(equal(rest % smax(factor, 1), 0), factor, rest), 2)


def _by_factors(x: Signal, axis: int) -> Signal:
    length = x[0].shape[axis]
    roots = _stored(_conjugate(unit_root(arange(length), length)))
    if isinstance(length, int) and length <= _ONE_PASS:
        return _merge(x, axis, roots, 1, length)

    def step(done: Dim, re: Tensor, im: Tensor) -> list[Dim | Tensor]:
        done = smax(done, 1)
        radix = _radix(length // done)
        return [done * radix, *_merge((re, im), axis, roots, done, radix)]

    _, re, im = loop([1, *x], lambda done, *_: less(done, length), step)
    return re, im


def _by_convolution(x: Signal, axis: int) -> Signal:
    """The transform as a convolution, by Bluestein's identity: 2jk = j² + k² - (k - j)²."""
    length = x[0].shape[axis]
    if isinstance(length, int):
        size: Dim = 1 << (2 * length - 1).bit_length()
    else:
        size = nonnegative(loop([1], lambda n: less(n, 2 * length), lambda n: [2 * n])[0])
    chirp = _stored(unit_root(arange(length) * arange(length), 2 * length))
    lag = arange(size)
    response = _by_factors(_at(chirp, where(lag < length, lag, size - lag)), 0)
    weights = _conjugate(_at(chirp, x[0].iota(axis)))
    spectrum = _by_factors(resized(_times(x, weights), axis, size), axis)
    product = _times(spectrum, _at(response, spectrum[0].iota(axis)))
    re, im = _times(
        _along(_conjugate(_by_factors(_conjugate(product), axis)), x[0].iota(axis), axis), weights
    )
    return re / size, im / size


def _has_large_factor(length: Dim) -> Dim:
    def divide(factor: Dim, rest: Dim) -> list[Dim]:
        divides = equal(rest % factor, 0)
        return [select(divides, factor, factor + 1), select(divides, rest // factor, rest)]

    def unfinished(factor: Dim, rest: Dim) -> Dim:
        return less(factor, _LARGEST_RADIX) * less(1, rest)

    state: list[Dim] = [2, length]
    if isinstance(length, int):
        while unfinished(*state):
            state = divide(*state)
    else:
        state = loop(state, unfinished, divide)
    return less(1, state[1])


def transform(x: Signal, axis: int, *, inverse: bool = False) -> Signal:
    """The Fourier transform along `axis`, or its inverse. Neither is scaled."""
    shape = x[0].shape
    x = (x[0].to(float64), x[1].to(float64))
    if shape[axis] == 1 or x[0].size == 0:
        return x
    x = _conjugate(x) if inverse else x
    large = _has_large_factor(shape[axis])
    re, im = cond(large, lambda: _by_convolution(x, axis), lambda: _by_factors(x, axis))
    return with_shape(re, shape), with_shape(-im if inverse else im, shape)
