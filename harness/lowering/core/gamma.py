"""The gamma function's family, and the inverse of erf. They are computed in float64 whatever the type."""

from __future__ import annotations

import math
from fractions import Fraction

from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dtypes import float64, int32
from harness.lowering.core.elementwise import is_inf, is_nan, maximum, where
from harness.lowering.core.floats import copysign, fitted, in_float64, is_finite, is_whole, polynomial
from harness.lowering.core.functions import erfc, erfcx, exp, floor, log, log1p, round_even, sqrt
from harness.lowering.core.tensor import Tensor
from harness.lowering.core.trigonometry import sin_cos_of_turns

_FAR = 10  # from here on the asymptotic series, cut off after `_BERNOULLI`, are exact in float64
_EPSILON = 2.0**-53
_MOST_STEPS = 100_000  # of a series or a continued fraction


def _even_bernoulli_numbers(count: int) -> dict[int, Fraction]:
    numbers = [Fraction(1)]
    for n in range(1, 2 * count + 1):
        numbers.append(-sum((math.comb(n + 1, k) * b for k, b in enumerate(numbers)), Fraction()) / (n + 1))
    return {n: numbers[n] for n in range(2 * count, 0, -2)}


_BERNOULLI = _even_bernoulli_numbers(10)  # the highest first


def _sin_cos_pi(x: Tensor) -> tuple[Tensor, Tensor]:
    """The sine and cosine of `pi * x`, up to a sign that they share."""
    rest = x - floor(x)
    turns = where(is_nan(rest), 0, round_even(2 * rest))
    return sin_cos_of_turns(turns.to(int32), math.pi * (x - (floor(x) + turns / 2)))


def _stirling_rest(x: Tensor) -> Tensor:
    """`lgamma(x) - (x - 1/2) log(x) + x`."""
    series = polynomial(1 / (x * x), [float(b / (n * (n - 1))) for n, b in _BERNOULLI.items()])
    return math.log(2 * math.pi) / 2 + series / x


def _lgamma_of_positive(x: Tensor) -> Tensor:
    """`lgamma` for a positive `x`.

    Below `_FAR` it steps from the nearest integer to 2, which keeps the zeros at 1 and 2 exact.
    """
    whole = round_even(x)
    rest = x - whole
    product = where(whole == 0, rest * (1 + rest), 1)
    for k in range(2, _FAR):
        product = where(k < whole, product * (rest + k), product)
    near = rest * fitted("lgamma", rest) + where(whole == 1, -log1p(rest), 0)
    near += where(whole == 0, -log(product), log(product))
    return where(x < _FAR, near, (x - 0.5) * (log(x) - 1) - 0.5 + _stirling_rest(x))


@in_float64
def lgamma(x: Tensor) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    direct = _lgamma_of_positive(where(x < 0, 1 - x, abs(x)))
    reflected = math.log(math.pi) - log(abs(_sin_cos_pi(x)[0])) - direct
    return where(is_inf(x) | ((x <= 0) & is_whole(x)), math.inf, where(x < 0, reflected, direct))


@in_float64
def digamma(x: Tensor) -> Tensor:
    start = where(x < 0, 1 - x, x)
    far = start + _FAR
    series = polynomial(1 / (far * far), [*(float(b / n) for n, b in _BERNOULLI.items()), 0.0])
    direct = log(far) - 0.5 / far - series - sum(1 / (start + k) for k in reversed(range(_FAR)))
    sine, cosine = _sin_cos_pi(x)
    reflected = where(is_whole(x), math.nan, direct - math.pi * cosine / sine)
    return where(x == 0, copysign(math.inf, -x), where(x < 0, reflected, direct))


@in_float64
def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Hurwitz's zeta function: the sum of `(q + k)**-s` over k from 0, with an Euler-Maclaurin tail."""
    pole = (s == 1) | ((s > 1) & (q <= 0) & is_whole(q))
    undefined = ~(s >= 1) | is_nan(q) | ((q <= 0) & ~is_whole(s))
    odd = is_whole(s) & ~is_whole(s / 2)

    def term(a: Tensor) -> Tensor:
        size = where(abs(a) == 1, 1, exp(-s * log(abs(a))))
        return where(odd & (a < 0), -size, size)

    # The terms far below zero are left out, so that the loop is short; `_far_tail` stands in for them.
    skipped = maximum(floor(-q) - _FAR, 0)
    first = where(pole | undefined, math.inf, q + skipped)
    total, a, _ = iterate(
        s.shape,
        [as_tensor(0, float64), first, 0],
        lambda _total, a, steps: (a < _FAR) | (steps < _FAR),
        lambda total, a, steps: [total + term(a), a + 1, steps + 1],
    )
    left_out = _far_tail(s, 1 - first) - _far_tail(s, 1 - q)
    total += _far_tail(s, a) + where(skipped > 0, where(odd, -left_out, left_out), 0)
    return where(pole, math.inf, where(undefined, math.nan, total))


def _far_tail(s: Tensor, a: Tensor) -> Tensor:
    """`zeta(s, a)` for an `a` from `_FAR` on."""
    series = as_tensor(0, float64)
    for n, b in _BERNOULLI.items():
        series = float(b / math.factorial(n)) + series * ((s + (n - 1)) * (s + n) / (a * a))
    scale = exp((1 - s) * log(a))
    return where(scale == 0, 0, scale * (1 / (s - 1) + (0.5 + series * s / a) / a))


def polygamma(order: int, x: Tensor) -> Tensor:
    if order == 0:
        return digamma(x)
    factor = (-1.0) ** (order + 1) * (math.factorial(order) if order <= 170 else math.inf)
    return in_float64(lambda x: factor * zeta(order + 1.0, x))(x)


def _incomplete_gamma(a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Whether it is the lower regularised function that converges here, and then that one, else the upper."""
    lower, regular = x < a + 1, (a > 0) & (x > 0) & is_finite(a) & is_finite(x)

    def step(k: Tensor, value: Tensor, c: Tensor, d: Tensor, _change: Tensor) -> list[Tensor]:
        """A term of the series, held in `c`, or of the continued fraction by Lentz's method."""
        top, bottom = k * (a - k), x - a + (2 * k + 1)
        c, d = where(lower, c * x / (a + k), bottom + top / c), 1 / (bottom + top * d)
        return [k + 1, where(lower, value + c, value * c * d), c, d, where(lower, c / value, abs(c * d - 1))]

    first = 1 / where(lower, a, x - a + 1)
    state = [as_tensor(1, float64), first, where(lower, first, math.inf), first, regular.to(float64)]
    value = iterate(a.shape, state, lambda k, *rest: (rest[-1] > 2 * _EPSILON) & (k < _MOST_STEPS), step)[1]
    # For a large `a`, the logarithms of x**a, e**-x and gamma(a) would cancel.
    excess = (x - a) / a
    growth = where(abs(excess) < 0.5, log1p(excess), log(x / a))
    large = a * (growth - excess) + log(a) / 2 - _stirling_rest(a)
    weight = exp(where(a < _FAR, a * log(x) - x - _lgamma_of_positive(a), large))
    undefined = ~((a >= 0) & (x >= 0)) | ((a == x) & ~regular)
    return where(regular, lower, x < a), where(undefined, math.nan, where(regular, weight * value, 0))


@in_float64
def igamma(a: Tensor, x: Tensor) -> Tensor:
    lower, value = _incomplete_gamma(a, x)
    return where(lower, value, 1 - value)


@in_float64
def igammac(a: Tensor, x: Tensor) -> Tensor:
    lower, value = _incomplete_gamma(a, x)
    return where(lower, 1 - value, value)


def _inverse_erf(x: Tensor, gap: Tensor) -> Tensor:
    """The inverse of erf. `gap` is `1 - x * x`, which the caller may know better than `x`."""
    w = -log(gap)
    far = where(w < 25, fitted("erfinv far", log(w) - 2.5), fitted("erfinv farthest", log(w) - 5))
    ratio = where(w < 6, fitted("erfinv", w - 3), sqrt(w) * far)
    return x * where(gap == 0, math.inf, ratio)


@in_float64
def erfinv(x: Tensor) -> Tensor:
    return _inverse_erf(x, (1 - x) * (1 + x))


@in_float64
def ndtri(p: Tensor) -> Tensor:
    """The quantile of the standard normal distribution."""
    return math.sqrt(2) * _inverse_erf(2 * p - 1, 4 * p * (1 - p))


@in_float64
def log_ndtr(x: Tensor) -> Tensor:
    """The logarithm of the standard normal distribution function."""
    t = x * math.sqrt(0.5)
    return where(x < -1, log(erfcx(-t) / 2) - t * t, log1p(-erfc(t) / 2))
