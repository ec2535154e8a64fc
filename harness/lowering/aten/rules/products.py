"""Matrix and vector products."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.aten.registry import aten, rule
from harness.lowering.aten.rules.arithmetic import scaled
from harness.lowering.aten.rules.views import conjugate
from harness.lowering.core.contraction import einsum, matmul
from harness.lowering.core.dims import is_static
from harness.lowering.core.dtypes import DType
from harness.lowering.core.grouped import grouped_inner_products, grouped_matmul
from harness.lowering.core.layout import flatten, swap_axes, unflatten, unsqueeze
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Refuse


@rule(aten.matmul, aten.mm, aten.bmm, aten.mv, aten._int_mm, promote=True)
def product(a: Tensor, b: Tensor, _dtype: DType | None = None) -> Tensor:
    return matmul(a, b)


rule(aten.dot)(lambda a, b: reduce_sum(a * b))
rule(aten.vdot)(lambda a, b: reduce_sum(conjugate(a) * b))


@rule(aten.linear)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.rank > 2 and weight.rank == 2 and bias is not None and bias.rank == 1 and not is_static(*x.shape):
        # IREE fuses the bias into the product, which makes it quicker, unless a run-time reshape parts them.
        return unflatten(linear(flatten(x, 0, x.rank - 1), weight, bias), 0, x.shape[:-1])
    y = matmul(x, swap_axes(weight) if weight.rank > 1 else weight)
    return y if bias is None else y + bias


def _accumulating(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """`beta * x + alpha * function(a, b)`, where a `beta` of 0 drops even the NaNs of `x`."""

    def apply(x: Tensor, a: Tensor, b: Tensor, *, beta: Operand, alpha: Operand, result: DType) -> Tensor:
        y = scaled(function(a, b), alpha, result)
        assert isinstance(y, Tensor)
        return y if not isinstance(beta, Tensor) and beta == 0 else y + scaled(x, beta, result)

    return apply


rule(aten.addmm.default, aten.addmv, aten.baddbmm.default, promote=True)(_accumulating(matmul))
rule(aten.addbmm, promote=True)(_accumulating(lambda a, b: einsum([(a, "bik"), (b, "bkj")], "ij")))
rule(aten.addr, promote=True)(_accumulating(lambda a, b: a[:, None] * b))


@rule(aten._trilinear)
def trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    new_a: Sequence[int],
    new_b: Sequence[int],
    new_c: Sequence[int],
    summed: Sequence[int],
    _unroll: int,
) -> Tensor:
    """The product of three tensors, each with new axes, summed over some axes."""
    axes = range(a.rank + len(new_a))
    terms = [(unsqueeze(x, new), axes) for x, new in ((a, new_a), (b, new_b), (c, new_c))]
    return einsum(terms, [axis for axis in axes if axis not in {s % len(axes) for s in summed}])


@rule(aten._grouped_mm, "transformers::grouped_mm_fallback")
def grouped_product(
    a: Tensor, b: Tensor, ends: Tensor | None, bias: Tensor | None = None, _dtype: DType | None = None
) -> Tensor:
    """`ends` cuts the rows of a 2-d `a`, the columns of a 2-d `b`, or the inner axis if both are 2-d."""
    if bias is not None:
        raise Refuse("PyTorch has no grouped product with a bias")
    if ends is None:
        return matmul(a, b)
    if b.rank == 3:
        return grouped_matmul(a, b, ends)
    if a.rank == 3:
        return swap_axes(grouped_matmul(swap_axes(b), swap_axes(a), ends))
    return grouped_inner_products(swap_axes(a), b, ends)


@rule("transformers::grouped_mm_fallback_backward")
def grouped_product_backward(x: Tensor, weights: Tensor, ends: Tensor, grad: Tensor) -> list[Tensor]:
    return [grouped_matmul(grad, swap_axes(weights), ends), grouped_inner_products(x, grad, ends)]
