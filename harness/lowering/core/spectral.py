"""Eigenvalues, singular values and the matrix exponential, in double precision.

The Hermitian and singular value problems use Jacobi's method: it is accurate, and a step rotates every row
or column at once, in disjoint pairs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.core.contraction import matmul
from harness.lowering.core.control import iterate, loop, repeat, together
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim, equal, less, select, smax
from harness.lowering.core.dtypes import complex128, int64
from harness.lowering.core.elementwise import clip, imag, make_complex, maximum, real, where
from harness.lowering.core.factorization import apply_reflectors, householder
from harness.lowering.core.floats import copysign, frexp, ldexp
from harness.lowering.core.functions import rsqrt, sqrt
from harness.lowering.core.matrices import (
    Entries,
    adjoint,
    conjugate,
    diagonal,
    entries,
    identity,
    phase,
    precise,
    squared_size,
)
from harness.lowering.core.ordering import argsort
from harness.lowering.core.reduction import best, reduce, reduce_max, reduce_sum
from harness.lowering.core.tensor import Operand, Tensor

_NEGLIGIBLE = 2.0**-52
_SWEEPS = 40
_QR_STEPS = 200
_TAYLOR_TERMS = 18  # enough for a norm of 1


def _unit_like(a: Tensor) -> Tensor:
    return identity(a.shape[:-2], a.shape[-1], a.shape[-1], a.dtype)


def _partner(index: Tensor, turn: Dim, size: Dim) -> Tensor:
    """Over `size` turns, every two indices meet once. One that meets itself rests."""
    return where(index > turn, turn + size - index, turn - index)


def _rotation(own: Tensor, other: Tensor, coupling: Tensor, index: Tensor, partner: Tensor) -> list[Tensor]:
    """The weights of a column and of its partner that diagonalise `[[own, coupling], [coupling*, other]]`."""
    gap = (other - own) / (2 * abs(coupling))
    towards = where(gap == 0, (partner - index).to(gap.dtype), gap)
    tangent = copysign(1 / (abs(gap) + sqrt(1 + gap * gap)), towards)
    tangent = where((coupling == 0) | (index == partner), 0, tangent)
    cosine = rsqrt(1 + tangent * tangent)
    return together(cosine, -tangent * cosine * conjugate(phase(coupling)))


def _rotated(a: Tensor, weights: Sequence[Tensor], turn: Dim) -> Tensor:
    at, i, j = entries(a)
    return a * at(weights[0], j) + at(a, i, _partner(j, turn, a.shape[-1])) * at(weights[1], j)


def _jacobi(a: Tensor, step: Callable[[Dim, Tensor, Tensor], list[Tensor]]) -> tuple[Tensor, Tensor]:
    """Sweeps until one leaves the accumulated rotation as it was, but for rounding."""

    def sweep(count: Dim, _: Dim, a: Tensor, v: Tensor) -> list[Dim | Tensor]:
        a, turned = repeat(a.shape[-1], [a, v], step)
        moving = reduce_max(abs(turned - v) > 1e-12).item()
        return [count + 1, moving, a, turned]

    if a.size == 0 or a.shape[-1] == 1:
        return a, _unit_like(a)
    *_, a, v = loop([0, 1, a, _unit_like(a)], lambda count, moving, *_: less(count, _SWEEPS) * moving, sweep)
    return a, v


def _significant(coupling: Tensor, scale: Tensor) -> Tensor:
    """The coupling with rounding noise set to zero, so that rotations of a repeated eigenvalue end."""
    return where(abs(coupling) > _NEGLIGIBLE * scale, coupling, 0)


def _in_order(values: Tensor, matrices: Sequence[Tensor], *, descending: bool) -> list[Tensor]:
    order = argsort(values, descending=descending).settled()
    at = Entries(values.shape[:-1], values.shape[-1])
    readers = map(entries, matrices)
    return [
        at(values, order),
        *(at(a, i, at(order, j)) for a, (at, i, j) in zip(matrices, readers, strict=True)),
    ]


def eigh(a: Tensor) -> list[Tensor]:
    """The eigenvalues of Hermitian matrices in ascending order, and their eigenvectors as columns."""
    size = a.shape[-1]
    line, (at, i, j) = Entries(a.shape[:-2], size), entries(a)
    [k] = line.indices

    def step(turn: Dim, a: Tensor, v: Tensor) -> list[Tensor]:
        p = _partner(k, turn, size)
        own, other = real(line(a, k, k)), real(line(a, p, p))
        coupling = where(k < p, line(a, k, p), conjugate(line(a, p, k)))  # both see the same number
        weights = _rotation(own, other, _significant(coupling, abs(own) + abs(other)), k, p)

        def column_mix(row: Tensor) -> Tensor:
            return at(a, row, j) * at(weights[0], j) + at(a, row, _partner(j, turn, size)) * at(weights[1], j)

        mixed = column_mix(i) * at(weights[0], i) + column_mix(_partner(i, turn, size)) * conjugate(
            at(weights[1], i)
        )
        return together(mixed, _rotated(v, weights, turn))

    a, v = _jacobi(precise(a), step)
    return _in_order(real(diagonal(a)).settled(), [v], descending=False)


def orthogonalize(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A unitary `v` for which the columns of `a @ v` are orthogonal: their lengths, that product, and `v`."""
    size, (at, i, j) = a.shape[-1], entries(a)
    [k] = Entries(a.shape[:-2], size).indices
    a = precise(a).settled()
    noise = 256 * _NEGLIGIBLE * reduce_sum(squared_size(a), [-2, -1])[..., None]

    def step(turn: Dim, a: Tensor, v: Tensor) -> list[Tensor]:
        beside = at(a, i, _partner(j, turn, size))
        own, other, coupling = _column_products(a, beside)
        coupling = _significant(coupling, 8 * sqrt(own * other) + noise)
        weights = _rotation(own, other, coupling, k, _partner(k, turn, size))
        return [_rotated(a, weights, turn), _rotated(v, weights, turn)]

    a, v = _jacobi(a, step)
    return sqrt(reduce_sum(squared_size(a), -2)), a, v


def _column_products(a: Tensor, b: Tensor) -> list[Tensor]:
    """For each pair of columns, `aᴴa`, `bᴴb` and `aᴴb`, from one pass."""
    mixed = conjugate(a) * b
    terms = [squared_size(a), squared_size(b), real(mixed), *([imag(mixed)] if a.dtype.is_complex else [])]
    sums = reduce(terms, -2, [0] * len(terms), lambda x, y: [p + q for p, q in zip(x, y, strict=True)])
    return [*sums[:2], make_complex(*sums[2:]) if a.dtype.is_complex else sums[2]]


def svd(a: Tensor, *, complete: bool) -> list[Tensor]:
    """U, the singular values in descending order, and V, of matrices with no more columns than rows."""
    lengths, columns, v = orthogonalize(a)
    values, columns, v = _in_order(lengths.settled(), [columns, v], descending=True)
    # QR normalises the columns, and completes them to a basis where a singular value is zero.
    packed, taus = householder(columns)
    at = Entries(a.shape[:-2], a.shape[-2], a.shape[-2 if complete else -1])
    i, j = at.indices
    signs = where(i == j, where(j < a.shape[-1], phase(at(packed, j, j)), 1), 0)
    return [apply_reflectors(packed, taus, signs), values, v]


def _complex_root(z: Tensor) -> Tensor:
    return make_complex(
        sqrt(maximum(abs(z) + real(z), 0) / 2), copysign(sqrt(maximum(abs(z) - real(z), 0) / 2), imag(z))
    )


def _schur(a: Tensor) -> tuple[Tensor, Tensor]:
    """Triangular `t` and unitary `z` with `a = z t zᴴ`. QR steps clear the rows from the bottom up."""
    (_, i, j), corner = entries(a), Entries(a.shape[:-2])
    size = sqrt(reduce_sum(squared_size(a), [-2, -1], keepdims=True)).settled()

    def step(count: Dim, last: Dim, t: Tensor, z: Tensor) -> list[Dim | Tensor]:
        p, q, r, s = (corner(t, last - up, last - left) for up in (1, 0) for left in (1, 0))
        half = (p - s) / 2
        root = _complex_root(half * half + q * r)
        nearer = s + where(abs(half + root) < abs(half - root), half + root, half - root)
        # Some matrices, such as permutations, are fixed points of Wilkinson's shift.
        shift = nearer[..., None, None] + where(equal(count % 10, 9), size * (0.3 + 0.2j), 0)
        block = where((i <= last) & (j <= last), t - where(i == j, shift, 0), (i == j).to(t.dtype))
        turn = apply_reflectors(*householder(block), _unit_like(t))
        t = _product(adjoint(turn), _product(t, turn))
        left = (i == last) & (j < last)
        t = where(left & (abs(t) <= 16 * _NEGLIGIBLE * size), 0, t).settled()
        done = smax(1 - reduce_max(left & (abs(t) > 0)).item(), less(_QR_STEPS, count))
        return [select(done, 0, count + 1), last - done, t, _product(z, turn)]

    *_, t, z = loop([0, a.shape[-1] - 1, a, _unit_like(a)], lambda _, last, *__: less(0, last), step)
    return t, z


def _product(a: Tensor, b: Tensor) -> Tensor:
    """A matrix product as one small kernel, even for complex numbers."""
    a, b = a.settled(), b.settled()
    at, i, j = entries(b)
    state: list[Operand] = [0, full(b.shape, 0, b.dtype)]
    return iterate(
        b.shape, state, lambda k, _: k < b.shape[-2], lambda k, x: [k + 1, x + at(a, i, k) * at(b, k, j)]
    )[1]


def eig(a: Tensor) -> list[Tensor]:
    """The eigenvalues of square matrices in no particular order, and their unit eigenvectors as columns."""
    size, a = a.shape[-1], a.to(complex128).settled()
    if a.size == 0 or size == 1:
        return [diagonal(a), _unit_like(a)]
    (t, z), (at, i, j) = _schur(a), entries(a)

    def substitute(done: Dim, x: Tensor) -> list[Tensor]:
        k = size - 1 - done
        gap, least = at(t, k, k) - at(t, j, j), _NEGLIGIBLE * abs(at(t, j, j)) + 1e-150
        solved = where(j > k, at(x, k, j) / where(abs(gap) < least, least, gap), at(x, k, j))
        return [where(i == k, solved, where(i < k, x - at(t, i, k) * solved, x))]

    vectors = _product(z, repeat(size, [_unit_like(a)], substitute)[0]).settled()
    largest = at(vectors, at(best(abs(vectors), i, -2)[1], j), j)  # which LAPACK makes real
    return [
        diagonal(t),
        vectors / phase(largest) * rsqrt(reduce_sum(squared_size(vectors), -2, keepdims=True)),
    ]


def matrix_exp(a: Tensor) -> Tensor:
    """The matrix exponential: a Taylor series for the matrix halved until it is small, then squarings."""
    a = precise(a).settled()
    if a.size == 0:
        return a
    norm = reduce_max(reduce_sum(abs(a), -2, keepdims=True), -1, keepdims=True)
    halvings = clip(frexp(norm)[1].to(int64), 0, 1000).settled()
    small, unit = (a * ldexp(full(norm.shape, 1, norm.dtype), -halvings)).settled(), _unit_like(a)
    [y] = repeat(_TAYLOR_TERMS, [unit], lambda k, y: [unit + matmul(small, y) / (_TAYLOR_TERMS - k)])
    return repeat(reduce_max(halvings).item(), [y], lambda k, y: [where(halvings > k, matmul(y, y), y)])[0]
