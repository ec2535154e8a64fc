"""Bunch and Kaufman's factorisation of symmetric matrices, in the form that LAPACK's `sytrf` gives it.

D has blocks of size 1 or 2. Both pivots of a block of 2 are negative.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from harness.lowering.aten.registry import aten, rule
from harness.lowering.aten.rules.linalg import checked, first_fault
from harness.lowering.core.control import repeat
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.factorization import exchanged, pivot_size
from harness.lowering.core.matrices import (
    Entries,
    common_batch,
    conjugate,
    diagonal,
    entries,
    precise,
    triangle,
)
from harness.lowering.core.ordering import cumulate
from harness.lowering.core.reduction import best, reduce_max, reduce_sum
from harness.lowering.core.tensor import Tensor

_THRESHOLD = (1 + math.sqrt(17)) / 8


class _Block(NamedTuple):
    """`[[a, b], [c, d]]`. A block of size 1 is filled up with the identity."""

    a: Tensor
    b: Tensor
    c: Tensor
    d: Tensor

    @staticmethod
    def of(double: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> _Block:
        return _Block(a, where(double, b, 0), where(double, c, 0), where(double, d, 1))

    def solve(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        determinant = self.a * self.d - self.b * self.c
        return (self.d * x - self.b * y) / determinant, (self.a * y - self.c * x) / determinant


def _mirrored(x: Tensor, hermitian: bool) -> Tensor:
    return conjugate(x) if hermitian else x


def _choose(a: Tensor, k: Dim) -> Tensor:
    """The pivot for column k, as it is stored."""
    line, one = Entries(a.shape[:-2], a.shape[-1]), Entries(a.shape[:-2])
    [i] = line.indices
    column, row = best(pivot_size(line(a, i, k)), where(i > k, i, -1), -1)
    across = reduce_max(where((i >= k) & (i != line(row)), pivot_size(line(a, line(row), i)), 0), -1)
    own = pivot_size(one(a, k, k))
    stays = (row < 0) | (own >= _THRESHOLD * column) | (own * across >= _THRESHOLD * column * column)
    return where(stays, k + 1, where(pivot_size(one(a, row, row)) >= _THRESHOLD * across, row + 1, -1 - row))


@rule(aten.linalg_ldl_factor_ex)
def ldl_factor(a: Tensor, *, hermitian: bool, check_errors: bool) -> list[Tensor]:
    at, i, j = entries(a)

    def eliminate(k: Dim, a: Tensor, pivots: Tensor) -> list[Tensor]:
        chosen = where(
            Entries(a.shape[:-2])(pivots, k) != 0, 0, _choose(a, k)
        ).settled()  # 0: done with k - 1
        double = at(chosen) < 0
        last, partner = double.to(int64) + k, abs(at(chosen)) - 1

        def swapped(row: Tensor | Dim, column: Tensor | Dim) -> Tensor:
            return at(a, exchanged(i * 0 + row, last, partner), exchanged(j * 0 + column, last, partner))

        block = _Block.of(double, swapped(k, k), swapped(k + 1, k), swapped(k, k + 1), swapped(k + 1, k + 1))
        first, second = block.solve(swapped(i, k), where(double, swapped(i, k + 1), 0))
        rest = swapped(i, j) - first * swapped(k, j) - second * swapped(k + 1, j)
        new = where(i <= last, swapped(i, j), where(j > last, rest, where(j == k, first, second)))
        idle = (at(chosen) == 0) | (~double & (block.a == 0))
        place, stored = pivots.iota(-1), chosen[..., None]
        fresh = (stored != 0) & ((place == k) | ((place == k + 1) & (stored < 0)))
        return [where(idle | (i < k) | (j < k), a, new), where(fresh, stored, pivots)]

    a = precise(a)
    start = [where(i >= j, a, _mirrored(at(a, j, i), hermitian)), full(a.shape[:-1], 0, int64)]
    packed, pivots = repeat(a.shape[-1], start, eliminate)
    info = first_fault((pivots > 0) & (diagonal(packed) == 0))
    return [triangle(packed, upper=False), pivots, checked(info, "linalg.ldl_factor", check_errors)]


@rule(aten.linalg_ldl_solve)
def ldl_solve(packed: Tensor, pivots: Tensor, b: Tensor, *, hermitian: bool) -> Tensor:
    packed, b = common_batch(precise(packed).settled(), precise(b))
    size, (at, i, j), pivots = b.shape[-2], entries(b), pivots.to(int64).expand(b.shape[:-1]).settled()
    closes = ((pivots < 0) & ((cumulate((pivots < 0).to(int64), -1) & 1) == 0)).settled()

    def block_at(k: Dim) -> tuple[Tensor, Tensor, Tensor]:
        double = at(pivots, k) < 0
        return double, double.to(int64) + k, abs(at(pivots, k)) - 1

    def down(k: Dim, x: Tensor) -> list[Tensor]:
        double, last, partner = block_at(k)
        top, bottom, own = (at(x, exchanged(row, last, partner), j) for row in (i * 0 + k, last, i))
        bottom, below = where(double, bottom, 0), at(packed, k + 1, k)
        block = _Block.of(
            double, at(packed, k, k), _mirrored(below, hermitian), below, at(packed, last, last)
        )
        rest = own - at(packed, i, k) * top - at(packed, i, last) * bottom
        return [
            where(at(closes, k) | (i < k), x, where(i > last, rest, where(i == k, *block.solve(top, bottom))))
        ]

    def up(done: Dim, x: Tensor) -> list[Tensor]:
        k = size - 1 - done
        _, last, partner = block_at(k)
        sums = [
            reduce_sum(where(i > last, _mirrored(at(packed, i, column), hermitian) * x, 0), -2)
            for column in (k, last)
        ]
        row = exchanged(i, last, partner)
        new = at(x, row, j) - where(row == k, at(sums[0], j), where(row == last, at(sums[1], j), 0))
        return [where(at(closes, k), x, new)]

    return repeat(size, repeat(size, [b], down), up)[0]
