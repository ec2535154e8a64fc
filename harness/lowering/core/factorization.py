"""LU, Cholesky and QR, and the solves that go with them, on batches of real or complex matrices.

Each is a loop over columns whose step updates the whole matrix in parallel, so the code does not grow with
the size. Layouts, pivots and signs are LAPACK's. Results are in double precision.
"""

from __future__ import annotations

from harness.lowering.core.control import iterate, repeat
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim, smin
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import imag, real, where
from harness.lowering.core.floats import copysign
from harness.lowering.core.functions import sqrt
from harness.lowering.core.matrices import (
    Entries,
    adjoint,
    common_batch,
    conjugate,
    diagonal,
    entries,
    precise,
    squared_size,
    triangle,
)
from harness.lowering.core.reduction import best, reduce_prod, reduce_sum
from harness.lowering.core.tensor import Tensor


def exchanged(index: Tensor, a: Tensor | Dim, b: Tensor) -> Tensor:
    return where(index == a, b, where(index == b, a, index))


def pivot_size(x: Tensor) -> Tensor:
    """The measure by which LAPACK picks pivots."""
    return abs(real(x)) + abs(imag(x)) if x.dtype.is_complex else abs(x)


def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """L (without its unit diagonal) and U in one matrix, and the row that each step swapped in, from 0."""
    batch, rows, steps = a.shape[:-2], a.shape[-2], smin(*a.shape[-2:])
    column, (at, i, j) = Entries(batch, rows), entries(a)
    [row] = column.indices

    def eliminate(k: Dim, pivots: Tensor, a: Tensor) -> list[Tensor]:
        chosen = best(pivot_size(column(a, row, k)), where(row >= k, row, -1), -1)[1]
        p = at(chosen)
        source, pivot = exchanged(i, k, p), at(a, p, k)
        old, factor = at(a, source, j), at(a, source, k) / where(pivot == 0, 1, pivot)
        new = where((i <= k) | (j < k), old, where(j == k, factor, old - factor * at(a, p, j)))
        return [where(pivots.iota(-1) == k, chosen[..., None], pivots), new]

    # The matrix goes last: IREE may drop its sizes from the results, and crashes if that moves a tensor.
    pivots, packed = repeat(steps, [full((*batch, steps), 0, int64), precise(a)], eliminate)
    return packed, pivots


def row_order(pivots: Tensor, rows: Dim, *, inverse: bool = False) -> Tensor:
    """The row of the matrix that each row of its LU product holds; or with `inverse`, the other way round."""
    at, count = Entries(pivots.shape[:-1], rows), pivots.shape[-1]
    pivots = pivots.settled()

    def swap(done: Tensor, row: Tensor) -> list[Tensor]:
        k = done if inverse else count - 1 - done
        return [done + 1, exchanged(row, k, at(pivots, k).to(int64))]

    return iterate(at.shape, [0, at.indices[0]], lambda done, _: done < count, swap)[1]


def determinant(a: Tensor) -> Tensor:
    packed, pivots = lu(a)
    return reduce_prod(where(pivots == pivots.iota(-1), diagonal(packed), -diagonal(packed)), -1)


def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, unit: bool = False) -> Tensor:
    """The x of `a @ x = b`. Only one triangle of `a` is read, and with `unit` not its diagonal."""
    a, b = common_batch(precise(a).settled(), precise(b))
    size, (at, i, j) = b.shape[-2], entries(b)

    def substitute(step: Dim, x: Tensor) -> list[Tensor]:
        k = size - 1 - step if upper else step
        solved = at(x, k, j) if unit else at(x, k, j) / at(a, k, k)
        return [where(i == k, solved, where(i < k if upper else i > k, x - at(a, i, k) * solved, x))]

    return repeat(size, [b], substitute)[0]


def _reordered(b: Tensor, order: Tensor) -> Tensor:
    at, i, j = entries(b)
    return at(b, at(order.settled().expand(b.shape[:-1]), i), j)


def lu_solve(packed: Tensor, pivots: Tensor, b: Tensor, *, of_adjoint: bool = False) -> Tensor:
    """The x of `a @ x = b` or of `aᴴ @ x = b`, from `lu(a)`."""
    b, order = common_batch(packed, b)[1], row_order(pivots, b.shape[-2], inverse=of_adjoint)
    if of_adjoint:
        halfway = solve_triangular(adjoint(packed), b, upper=False)
        return _reordered(solve_triangular(adjoint(packed), halfway, upper=True, unit=True), order)
    halfway = solve_triangular(packed, _reordered(b, order), upper=False, unit=True)
    return solve_triangular(packed, halfway, upper=True)


def cholesky(a: Tensor) -> Tensor:
    """The lower factor, from the lower triangle. Unless `a` is positive definite, its diagonal has a NaN."""
    at, i, j = entries(a)

    def eliminate(k: Dim, a: Tensor) -> list[Tensor]:
        pivot = real(at(a, k, k))
        rest = a - at(a, i, k) * conjugate(at(a, j, k)) / pivot
        return [where(j < k, a, where(j > k, rest, where(i == k, pivot, a) / sqrt(pivot)))]

    return triangle(repeat(a.shape[-1], [precise(a)], eliminate)[0], upper=False)


def _reflected(c: Tensor, vector: Tensor, tau: Tensor) -> Tensor:
    """`(1 - tau v vᴴ) @ c`."""
    vector = vector.settled()[..., None]
    return c - tau[..., None, None] * vector * reduce_sum(conjugate(vector) * c, -2, keepdims=True)


def householder(a: Tensor) -> tuple[Tensor, Tensor]:
    """R with the reflectors that make Q below its diagonal, and their factors."""
    batch, steps = a.shape[:-2], smin(*a.shape[-2:])
    column, (at, i, j) = Entries(batch, a.shape[-2]), entries(a)
    [row] = column.indices

    def reflect(k: Dim, a: Tensor, taus: Tensor) -> list[Tensor]:
        head, below = Entries(batch)(a, k, k), where(row > k, column(a, row, k), 0)
        rest = reduce_sum(squared_size(below), -1)
        idle = (rest == 0) & (imag(head) == 0)
        beta = where(idle, head, -copysign(sqrt(squared_size(head) + rest), real(head)))
        tau = where(idle, 0, (beta - head) / beta)
        vector = where(row == k, 1, below / where(idle, 1, head - beta)[..., None]).settled()
        stored = where(i < k, a, where(i == k, beta[..., None, None], at(vector, i)))
        new = where(j < k, a, where(j == k, stored, _reflected(a, vector, conjugate(tau))))
        return [new, where(taus.iota(-1) == k, tau[..., None], taus)]

    a = precise(a)
    packed, taus = repeat(steps, [a, full((*batch, steps), 0, a.dtype)], reflect)
    return packed, taus


def apply_reflectors(packed: Tensor, taus: Tensor, c: Tensor, *, inverse: bool = False) -> Tensor:
    """`Q @ c` or `Qᴴ @ c`, from `householder`."""
    packed, taus, count = precise(packed).settled(), precise(taus).settled(), taus.shape[-1]
    column = Entries(c.shape[:-2], c.shape[-2])
    [row] = column.indices

    def reflect(step: Dim, c: Tensor) -> list[Tensor]:
        k = step if inverse else count - 1 - step
        vector = where(row > k, column(packed, row, k), (row == k).to(c.dtype))
        tau = Entries(c.shape[:-2])(taus, k)
        return [_reflected(c, vector, conjugate(tau) if inverse else tau)]

    return repeat(count, [precise(c)], reflect)[0]
