"""Factorisations and solves. `info` is LAPACK's: 0, or the first diagonal element at fault, from 1."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from harness.lowering.aten.registry import aten, decomposition, rule
from harness.lowering.core import factorization as direct
from harness.lowering.core import spectral
from harness.lowering.core.builder import current
from harness.lowering.core.contraction import matmul
from harness.lowering.core.control import cond
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dims import less, smax, smin
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import maximum, real, where
from harness.lowering.core.indexing import take_along
from harness.lowering.core.layout import swap_axes
from harness.lowering.core.matrices import (
    Entries,
    adjoint,
    common_batch,
    completed,
    diagonal,
    identity,
    triangle,
)
from harness.lowering.core.ordering import argsort
from harness.lowering.core.reduction import reduce_max, reduce_min
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse


def first_fault(faulty: Tensor) -> Tensor:
    first = reduce_min(where(faulty, faulty.iota(-1) + 1, 1 << 30), -1)
    return where(first >= 1 << 30, 0, first)


@rule(aten._linalg_check_errors)
def check_errors(info: Tensor, name: str, *, is_matrix: bool = True) -> None:
    current().require(reduce_min(info == 0).item(), f"{name}: a matrix is singular or not positive definite")


def checked(info: Tensor, name: str, wanted: bool) -> Tensor:
    if wanted:
        check_errors(info, name)
    return info


def _unit(a: Tensor) -> Tensor:
    return identity(a.shape[:-2], a.shape[-2], a.shape[-2], a.dtype)


def _adjoint_if(wanted: bool, a: Tensor) -> Tensor:
    return adjoint(a) if wanted else a


@rule(aten.linalg_lu_factor_ex)
def lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> list[Tensor]:
    if not pivot:
        raise Refuse("LU without pivoting is not supported")
    packed, pivots = direct.lu(a)
    return [packed, pivots + 1, checked(first_fault(diagonal(packed) == 0), "linalg.lu_factor", check_errors)]


@rule(aten.lu_unpack)
def lu_unpack(packed: Tensor, pivots: Tensor, data: bool = True, order: bool = True) -> list[Tensor | None]:
    batch, (rows, columns) = packed.shape[:-2], packed.shape[-2:]
    tall, wide = Entries(batch, rows, smin(rows, columns)), Entries(batch, smin(rows, columns), columns)
    i, j = tall.indices
    lower = where(i > j, tall(packed, i, j), (i == j).to(packed.dtype))
    upper = triangle(wide(packed, *wide.indices), upper=True)
    at = Entries(batch, rows, rows)
    permutation = at(direct.row_order(pivots - 1, rows), at.indices[1]) == at.indices[0] if order else None
    return [permutation, lower if data else None, upper if data else None]


@rule(aten.linalg_lu)
def lu(a: Tensor, *, pivot: bool) -> list[Tensor | None]:
    packed, pivots, _ = lu_factor(a, pivot=pivot)
    return lu_unpack(packed, pivots)


@rule(aten.linalg_lu_solve)
def lu_solve(
    packed: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    x = direct.lu_solve(packed, pivots - 1, _adjoint_if(not left, b), of_adjoint=adjoint == left)
    return _adjoint_if(not left, x)


@rule(aten._linalg_solve_ex)
def solve(a: Tensor, b: Tensor, *, left: bool, check_errors: bool) -> list[Tensor]:
    vectors = b.rank == 1 or b.shape == a.shape[:-1]
    packed, pivots, info = lu_factor(a)
    x = lu_solve(packed, pivots, b[..., None] if vectors else b, left=left)
    return [x[..., 0] if vectors else x, packed, pivots, checked(info, "linalg.solve", check_errors)]


@rule(aten.linalg_inv_ex)
def inverse(a: Tensor, *, check_errors: bool) -> list[Tensor]:
    packed, pivots, info = lu_factor(a)
    return [lu_solve(packed, pivots, _unit(a)), checked(info, "linalg.inv", check_errors)]


def _determinant_factors(a: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """PyTorch factors the transpose of a contiguous real matrix, and its gradients count on that."""
    transposed = a.is_contiguous() and not a.is_complex()
    packed, pivots, _ = aten.linalg_lu_factor_ex(a.mT if transposed else a)
    factors = packed.diagonal(0, -2, -1)
    unmoved = pivots == torch.arange(1, a.shape[-1] + 1)
    return torch.where(unmoved, factors, -factors), packed, pivots


@decomposition(aten._linalg_det)
def det(a: torch.Tensor) -> tuple[torch.Tensor, ...]:
    factors, *rest = _determinant_factors(a)
    return factors.prod(-1), *rest


@decomposition(aten._linalg_slogdet)
def slogdet(a: torch.Tensor) -> tuple[torch.Tensor, ...]:
    factors, *rest = _determinant_factors(a)
    return factors.sgn().prod(-1), factors.abs().log().sum(-1), *rest


@rule(aten.linalg_solve_triangular)
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool, unitriangular: bool) -> Tensor:
    if left:
        return direct.solve_triangular(a, b, upper=upper, unit=unitriangular)
    return swap_axes(direct.solve_triangular(swap_axes(a), swap_axes(b), upper=not upper, unit=unitriangular))


@rule(aten.triangular_solve)
def triangular_solve(b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool) -> list[Tensor]:
    x = direct.solve_triangular(swap_axes(a) if transpose else a, b, upper=upper != transpose, unit=unit)
    return [x, common_batch(a, b)[0]]


@rule(aten.linalg_cholesky_ex)
def cholesky_ex(a: Tensor, *, upper: bool, check_errors: bool) -> list[Tensor]:
    lower = direct.cholesky(_adjoint_if(upper, a))
    info = first_fault(~(real(diagonal(lower)) > 0))
    return [_adjoint_if(upper, lower), checked(info, "linalg.cholesky", check_errors)]


@rule("aten::cholesky")  # by name, as torch 2.14 has no such op
def cholesky(a: Tensor, upper: bool) -> Tensor:
    return cholesky_ex(a, upper=upper, check_errors=True)[0]


@rule(aten.cholesky_solve, aten._cholesky_solve_helper)
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = _adjoint_if(upper, factor)
    return direct.solve_triangular(adjoint(lower), direct.solve_triangular(lower, b, upper=False), upper=True)


@rule(aten.cholesky_inverse)
def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    return cholesky_solve(_unit(factor), factor, upper)


rule(aten.geqrf)(direct.householder)


@rule(aten.linalg_householder_product)
def householder_product(packed: Tensor, taus: Tensor) -> Tensor:
    return direct.apply_reflectors(
        packed, taus, identity(packed.shape[:-2], packed.shape[-2], packed.shape[-1], packed.dtype)
    )


@rule(aten.ormqr)
def ormqr(packed: Tensor, taus: Tensor, c: Tensor, left: bool, transpose: bool) -> Tensor:
    y = direct.apply_reflectors(packed, taus, _adjoint_if(not left, c), inverse=transpose == left)
    return _adjoint_if(not left, y)


@rule(aten.linalg_qr)
def qr(a: Tensor, mode: str) -> list[Tensor | None]:
    packed, taus = direct.householder(a)
    inner = a.shape[-2] if mode == "complete" else taus.shape[-1]
    at, unit = Entries(a.shape[:-2], inner, a.shape[-1]), identity(a.shape[:-2], a.shape[-2], inner, a.dtype)
    q = None if mode == "r" else direct.apply_reflectors(packed, taus, unit)
    return [q, triangle(at(packed, *at.indices), upper=True)]


@rule(aten._linalg_eigh)
def eigh(a: Tensor, uplo: str, compute_v: bool) -> list[Tensor | None]:
    values, vectors = spectral.eigh(completed(a, upper=uplo.upper() == "U"))
    return [values, vectors if compute_v else None]


rule(aten.linalg_eig)(spectral.eig)
rule(aten._linalg_eigvals, aten.linalg_eigvals)(lambda a: spectral.eig(a)[0])
rule(aten.linalg_matrix_exp)(spectral.matrix_exp)


def _on_tall(a: Tensor, tall: Callable[..., list[Tensor]], wide: Callable[..., list[Tensor]]) -> list[Tensor]:
    """`tall(a)`; or if `a` has more columns than rows, `wide` of the results for its adjoint."""
    return cond(less(a.shape[-2], a.shape[-1]), lambda: wide(*tall(adjoint(a))), lambda: tall(a))


def _descending(values: Tensor) -> Tensor:
    return take_along(values, argsort(values, descending=True), -1)


@rule(aten._linalg_svd)
def svd(a: Tensor, complete: bool, compute_uv: bool, *, driver: str | None = None) -> list[Tensor | None]:
    if not compute_uv:
        [values] = _on_tall(a, lambda a: [spectral.orthogonalize(a)[0]], lambda values: [values])
        return [None, _descending(values.settled()), None]
    u, values, v = _on_tall(a, lambda a: spectral.svd(a, complete=complete), lambda u, s, v: [v, s, u])
    return [u, values, adjoint(v)]


@rule(aten.linalg_pinv.atol_rtol_tensor)
def pinv(a: Tensor, *, atol: Tensor | None, rtol: Tensor | None, hermitian: bool) -> Tensor:
    if rtol is None:
        noise = as_tensor(smax(*a.shape[-2:]), float64) * float(np.finfo(a.dtype.numpy).eps)
        rtol = noise if atol is None else where(atol > 0, 0, noise)

    def tall(a: Tensor) -> list[Tensor]:
        values, columns, v = spectral.orthogonalize(a)
        kept = values > maximum(0 if atol is None else atol, rtol * reduce_max(values, -1))[..., None]
        return [matmul(v * where(kept, 1 / (values * values), 0)[..., None, :], adjoint(columns))]

    a = completed(a, upper=False) if hermitian else a
    return _on_tall(a, tall, lambda inverse: [adjoint(inverse)])[0]
