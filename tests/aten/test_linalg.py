"""Factorisations, transforms and layers, on inputs that are harder than OpInfo's samples."""

import pytest
import torch
from aten.programs import check, randn
from torch import linalg
from torch.export import Dim
from torch.nn import functional

both_fields = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=["real", "complex"])


def _small(residual):
    """A bool, so that a check by a defining property compares exactly."""
    return residual.abs().amax() < 1e-9


@both_fields
def test_direct_factorisations_are_lapacks(dtype):
    def run(a, b):
        packed, pivots = linalg.lu_factor(a)
        solved = linalg.lu_solve(packed, pivots, b.mT, left=False, adjoint=True)
        return (
            packed,
            pivots,
            solved,
            linalg.cholesky(a @ a.mH, upper=True),
            *linalg.qr(b),
            *linalg.slogdet(a),
        )

    check(run, (randn(2, 6, 6, dtype=dtype), randn(2, 6, 3, dtype=dtype)))


@both_fields
def test_ldl_with_blocks_of_two(dtype):
    def run(a, b):
        packed, pivots = linalg.ldl_factor(a, hermitian=True)
        return packed, pivots, linalg.ldl_solve(packed, pivots, b, hermitian=True)

    a = randn(3, 7, 7, dtype=dtype)
    a = (a + a.mH) * (1 - 0.95 * torch.eye(7))
    assert (linalg.ldl_factor(a, hermitian=True)[1] < 0).any()
    check(run, (a, randn(3, 7, 2, dtype=dtype)))


@both_fields
def test_repeated_and_zero_values_leave_an_orthonormal_basis(dtype):
    def run(a):
        u, s, vh = linalg.svd(a)
        w, v = linalg.eigh(a.mH @ a)
        residuals = [
            u * s @ vh[:5] - a,
            vh @ vh.mH - torch.eye(8),
            v * w @ v.mH - a.mH @ a,
            v.mH @ v - torch.eye(8),
        ]
        return s + 1, w + 100, linalg.pinv(a, rtol=1e-9) + 1, *map(_small, residuals)

    low_rank = randn(5, 2, dtype=dtype) @ randn(2, 8, dtype=dtype)
    others = (torch.zeros(5, 8, dtype=dtype), torch.eye(5, 8, dtype=dtype), torch.ones(5, 8, dtype=dtype))
    check(run, (low_rank,), (randn(5, 8, dtype=dtype),), *((a,) for a in others))


def test_eigenvectors_of_awkward_matrices():
    def run(a):
        w, v = linalg.eig(a)
        return _small(a.to(v.dtype) @ v - v * w), linalg.vector_norm(v, dim=0), w.sum() + 10

    unit = torch.eye(6, dtype=torch.float64)
    check(
        run, (randn(6, 6, dtype=torch.float64),), (unit.roll(1, 0),), (unit,), (torch.ones_like(unit).triu(),)
    )


def test_faults_are_reported_as_lapack_does():
    a = torch.tensor([[[1.0, 2], [2, 4]], [[2, 1], [1, 2]], [[-1, 0], [0, 1]]])
    check(lambda a: (linalg.cholesky_ex(a).info, linalg.lu_factor_ex(a).info), (a,))


def test_sizes_may_be_open():
    def run(a):
        return linalg.inv(a), linalg.svdvals(a), torch.fft.rfft(a), linalg.matrix_exp(a)

    size = Dim("size")
    check(run, *((randn(n, n, dtype=torch.float64),) for n in (4, 9)), dynamic=[{0: size, 1: size}])


def test_stacked_recurrent_layers():
    torch.manual_seed(0)
    check(
        torch.nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2, batch_first=True).double(),
        (randn(2, 5, 3).double(),),
    )
    check(torch.nn.GRU(3, 4, bias=False).double(), (randn(5, 2, 3).double(),))


def test_grouped_attention_with_a_query_that_sees_nothing():
    def run(q, k, v, mask):
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    mask = torch.ones(3, 5, dtype=torch.bool).tril(-1)
    check(run, (randn(2, 4, 3, 8), randn(2, 2, 5, 8), randn(2, 2, 5, 8, seed=1), mask))


def test_the_fused_encoder_layer():
    def run(x, qkv, bias, square, hidden):
        line = bias[:4]
        weights = (qkv, bias, square, line, True, False, 1e-5, *[line] * 4, square, line, square, line)
        return torch._transformer_encoder_layer_fwd(x, 4, 2, *weights, hidden, 1)

    hidden = torch.tensor([[False, False, True], [False, True, True]])
    check(run, (randn(2, 3, 4), randn(12, 4), randn(12), randn(4, 4), hidden))
