"""Matrix products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from harness.lowering.core import contraction
from harness.lowering.core.dtypes import float64
from harness.lowering.core.layout import swap_axes
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import Node, rule


@rule("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return contraction.matmul(a, b)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if x.dtype.is_float:
        return x * factor
    return x * int(factor) if factor == int(factor) else x.to(float64) * factor


@rule("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    node: Node | None = None,
) -> Tensor:
    """From opset 29, `a` may have any rank."""
    if b.rank > 2 or (a.rank > 2 and not (node and node.opset >= 29)):
        raise Malformed(f"matrices are needed, not tensors of rank {a.rank} and {b.rank}")
    a = swap_axes(a) if trans_a and a.rank > 1 else a
    y = _scaled(contraction.matmul(a, swap_axes(b) if trans_b else b), alpha)
    return (y if c is None or beta == 0 else y + _scaled(c.expand(y.shape), beta)).to(a.dtype)


def _labels(term: str, rank: int) -> list[Hashable]:
    """The axes under an ellipsis are numbered from its end, so that they line up as in broadcasting."""
    head, dots, tail = term.partition("...")
    return [*head, *range(len(head) + len(tail) - rank, 0), *tail] if dots else list(term)


@rule("Einsum")
def einsum(*tensors: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(left.split(",")) != len(tensors):
        raise Malformed(f"the equation {equation!r} does not have {len(tensors)} terms")
    terms = [(x, _labels(term, x.rank)) for x, term in zip(tensors, left.split(","), strict=True)]
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    batch = {label for _, labels in terms for label in labels if isinstance(label, int)}
    return contraction.einsum(terms, _labels(right, len(right.replace("...", "")) + len(batch)))
