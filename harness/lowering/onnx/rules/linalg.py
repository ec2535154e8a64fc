"""Determinants and inverses."""

from __future__ import annotations

from harness.lowering.core.dims import same_dim
from harness.lowering.core.factorization import determinant, lu, lu_solve
from harness.lowering.core.layout import with_shape
from harness.lowering.core.matrices import identity
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import rule


def _square(x: Tensor) -> Tensor:
    if x.rank < 2:
        raise Malformed(f"matrices are needed, not a tensor of rank {x.rank}")
    size = same_dim(*x.shape[-2:])
    return with_shape(x, (*x.shape[:-2], size, size))


@rule("Det")
def det(x: Tensor) -> Tensor:
    return determinant(_square(x)).to(x.dtype)


@rule("Inverse", domain="com.microsoft")
def inverse(x: Tensor) -> Tensor:
    x = _square(x)
    return lu_solve(*lu(x), identity(x.shape[:-2], x.shape[-1], x.shape[-1], x.dtype)).to(x.dtype)
