"""What factorisations are written with: the entries of batched matrices, as functions of row and column."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core.creation import grid
from harness.lowering.core.dims import Dim, smin
from harness.lowering.core.dtypes import DType, complex128, float64
from harness.lowering.core.elementwise import imag, make_complex, real, where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import broadcast_shapes, swap_axes
from harness.lowering.core.tensor import Tensor


class Entries:
    """The indices of a result with these batch axes and sizes, and reads of other tensors of that batch."""

    def __init__(self, batch: Sequence[Dim], *sizes: Dim) -> None:
        points = grid((*batch, *sizes))
        self.batch, self.indices = points[: len(batch)], points[len(batch) :]
        self.shape = (*batch, *sizes)

    def __call__(self, x: Tensor, *indices: Tensor | Dim) -> Tensor:
        return take(x, *self.batch, *indices).expand(self.shape)


def entries(a: Tensor) -> tuple[Entries, Tensor, Tensor]:
    """For a result shaped like `a`: the reader, and each entry's row and column."""
    at = Entries(a.shape[:-2], *a.shape[-2:])
    return at, at.indices[0], at.indices[1]


def precise(x: Tensor) -> Tensor:
    """Converts to double precision, since rounding errors grow with a matrix's condition number."""
    return x.to(complex128 if x.dtype.is_complex else float64)


def conjugate(x: Tensor) -> Tensor:
    return make_complex(real(x), -imag(x)) if x.dtype.is_complex else x


def adjoint(a: Tensor) -> Tensor:
    return conjugate(swap_axes(a))


def squared_size(x: Tensor) -> Tensor:
    return real(x) * real(x) + imag(x) * imag(x) if x.dtype.is_complex else x * x


def phase(x: Tensor) -> Tensor:
    """`x / abs(x)`, and 1 for zero."""
    return where(x == 0, 1, x / abs(x))


def identity(batch: Sequence[Dim], rows: Dim, columns: Dim, dtype: DType) -> Tensor:
    i, j = Entries(batch, rows, columns).indices
    return (i == j).to(dtype)


def diagonal(a: Tensor) -> Tensor:
    at = Entries(a.shape[:-2], smin(*a.shape[-2:]))
    return at(a, at.indices[0], at.indices[0])


def triangle(a: Tensor, *, upper: bool) -> Tensor:
    return where(a.iota(-2) <= a.iota(-1) if upper else a.iota(-2) >= a.iota(-1), a, 0)


def completed(a: Tensor, *, upper: bool) -> Tensor:
    """The Hermitian matrix that has this triangle of `a`."""
    at, i, j = entries(a)
    return where(i == j, real(a), where(i < j if upper else i > j, a, conjugate(at(a, j, i))))


def common_batch(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.expand((*batch, *a.shape[-2:])), b.expand((*batch, *b.shape[-2:]))
