"""Corners that random samples seldom reach. suites/torch_e2e has the breadth."""

import math

import pytest
import torch
from aten.programs import check, randn

NAN, INF = math.nan, math.inf
TIED = torch.tensor([[2.0, NAN, 2.0, -INF, 0.0, 0.0], [1.0, 3.0, 3.0, 1.0, INF, -2.0]])


def test_type_promotion_ranks_tensors_above_scalars():
    def function(small, half, zero_dim):
        return (
            *(small + 1000 * zero_dim.long(), small * 0.5, small / small, small == zero_dim, small < 2.5),
            *(half * zero_dim, half > zero_dim, (small > 1) + (small > 2), (small > 1).sum(), 2**small),
            torch.where(small > 1, small, half),
        )

    zero_dim = torch.tensor(2.0001, dtype=torch.float64)
    check(function, (torch.tensor([1, 2, 3], dtype=torch.int8), torch.tensor([2.0, 1, 3]).half(), zero_dim))


def test_division_and_shifts_of_negative_numbers():
    def function(a, b):
        modes = [torch.div(x, b, rounding_mode=mode) for mode in ("floor", "trunc") for x in (a, a.float())]
        return *modes, a % b, torch.fmod(a, b), 7 % b, a << b, a >> b, a.pow(b.abs() % 5), a.gcd(b), a.lcm(b)

    check(function, (torch.tensor([-7, 7, -7, 6, -9]), torch.tensor([2, -2, -2, 3, 70])))


def test_ties_and_nan():
    def function(x):
        return (
            *(x.sort(stable=True, dim=1, descending=True), x.max(1), x.argmin(), x.cummax(1), x.cummin(1)),
            *(x.median(1).values, x.nanmedian(1).values, x[1].mode().values, x.topk(1, largest=False).values),
            *(x.sign(), torch.fmax(x[0], x[1]), x.clamp(-1, 1), x.relu(), x.logsumexp(1), x.logcumsumexp(1)),
        )

    check(function, (TIED,))


def test_advanced_indexing_reads_and_writes():
    def function(x, i, mask):
        return (
            *(x[:, i, i], x[i, :, i[:, None]], x[:, mask], x.index_put((i,), x[0], accumulate=True)),
            torch.ops.aten.index_put(x, [i[:2], None, i[:2]], x[0, :, 0]),
            torch.ops.aten.index_put(x, [None, mask], x[0, 0, 0], True),
            x[0].masked_scatter(mask, x[1]),
        )

    check(function, (randn(3, 3, 4), torch.tensor([2, -3, 2]), randn(3, 4) > 0))


@pytest.mark.parametrize("include_self", [True, False])
def test_scatter_reductions_with_repeated_indices(include_self):
    def function(x, index, source):
        names = ("sum", "prod", "mean", "amax", "amin")
        return [x.scatter_reduce(0, index, source, name, include_self=include_self) for name in names]

    check(function, (torch.tensor([5, -3, 2]), torch.tensor([1, 1, 0, 1]), torch.tensor([-4, 2, 7, -2])))


def test_complex_functions_on_their_branch_cuts():
    names = "sqrt rsqrt exp expm1 log log1p log2 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    cuts = [complex(a, b) for a in (-2.0, 2.0) for b in (0.0, -0.0)]
    z = torch.tensor([*cuts, *(complex(c.imag, c.real) for c in cuts), 0.3 - 0.4j, -1.5 + 0.7j, 1e-5 + 1e-5j])
    check(
        lambda z: [
            z**2.5,
            z.prod(),
            z.sgn(),
            z[-3:].logcumsumexp(0),
            *(getattr(torch, name)(z) for name in names.split()),
        ],
        (z,),
    )


def test_logarithms_of_powers_are_whole():
    twos, tens = (torch.tensor([base**n for n in range(-12, 30)]) for base in (2.0, 10.0))
    check(lambda a, b: (a.log2().floor(), b.log10().ceil()), (twos, tens))


def test_views_as_wider_and_narrower_types():
    check(lambda x: (x.view(torch.uint8), x.view(torch.int64), x.view(torch.complex64)), (randn(2, 4),))


def test_windows_and_ranges():
    def function(x):
        windows = (torch.hann_window, torch.hamming_window, torch.blackman_window, torch.bartlett_window)
        return (
            *(window(size, periodic=size > 4) + x for window in windows for size in (1, 4, 5)),
            *(torch.arange(5, -3, -3), torch.arange(0, 1, 0.1), torch.linspace(-2, 7, 4, dtype=torch.int64)),
        )

    check(function, (torch.ones(1),))


def test_distinct_rows_and_histograms():
    def function(x):
        options = {"return_inverse": True, "return_counts": True}
        return (
            *(x.unique(dim=0, **options), x.unique_consecutive(**options), x.flatten().bincount(minlength=2)),
            *(x.float().histc(3), x.float().histogram(4, density=True)),
        )

    check(function, (torch.tensor([[3, 1], [0, 4], [3, 1], [3, 0]]),))
