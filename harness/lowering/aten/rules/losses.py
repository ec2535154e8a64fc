"""The gradients of the margin losses, for which PyTorch has no decomposition."""

from __future__ import annotations

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.creation import full, grid
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten
from harness.lowering.core.reduction import reduce_min, reduce_sum
from harness.lowering.core.tensor import Tensor

_MEAN = 1  # of the reductions


def _rows(x: Tensor) -> Tensor:
    return x if x.rank == 2 else x.reshape((1, x.size))


def _shared_out(grad: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    """A margin loss is a mean over classes, and perhaps over samples."""
    return (
        slopes
        * take(flatten(grad), slopes.iota(0))
        / (slopes.size if reduction == _MEAN else slopes.shape[1])
    )


@rule(aten.multi_margin_loss_backward)
def multi_margin_backward(
    grad: Tensor, x: Tensor, target: Tensor, p: int, margin: float, weight: Tensor | None, reduction: int
) -> Tensor:
    scores = _rows(x)
    sample, column = grid(scores.shape)
    right = take(flatten(target), sample)
    excess = margin - take(scores, sample, right) + scores
    slopes = where((excess > 0) & (column != right), 2 * excess if p == 2 else 1, full((), 0, x.dtype))
    slopes = slopes if weight is None else slopes * take(weight, right)
    slopes = where(column == right, -reduce_sum(slopes, 1, keepdims=True), slopes)
    return _shared_out(grad, slopes, reduction).reshape(x.shape)


@rule(aten.multilabel_margin_loss_backward)
def multilabel_margin_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    scores, target = _rows(x), _rows(target)
    count = reduce_min(where(target < 0, target.iota(1), target.shape[1]), 1)
    sample, column, slot, other = grid([*scores.shape, scores.shape[1], scores.shape[1]])
    right = take(target, sample, slot)
    violated = (slot < take(count, sample)) & (take(_rows(is_target), sample, other) == 0)
    violated &= 1 - take(scores, sample, right) + take(scores, sample, other) > 0
    signs = (column == other).to(x.dtype) - (column == right).to(x.dtype)
    return _shared_out(grad, reduce_sum(where(violated, signs, 0), [2, 3]), reduction).reshape(x.shape)
