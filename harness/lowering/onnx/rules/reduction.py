"""Reductions and running totals."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from harness.lowering.core.builder import current
from harness.lowering.core.dims import equal
from harness.lowering.core.dtypes import float64
from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import log, log_add_exp, sqrt
from harness.lowering.core.indexing import take_along
from harness.lowering.core.ordering import cumulate
from harness.lowering.core.reduction import best, mean, reduce_max, reduce_min, reduce_prod, reduce_sum
from harness.lowering.core.slicing import flip
from harness.lowering.core.softmax import log_sum_exp
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.axes import along_axis, flags, has_open_length, integers, open_flags, over_axes
from harness.lowering.onnx.registry import Node, rule

Reduction = Callable[[Tensor, list[int]], Tensor]


def _as_float(x: Tensor) -> Tensor:
    return x if x.dtype.is_float else x.to(float64)


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: reduce_sum(abs(x), axes),
    "ReduceL2": lambda x, axes: sqrt(reduce_sum(_as_float(x) * x, axes)),
    "ReduceLogSum": lambda x, axes: log(_as_float(reduce_sum(x, axes))),
    "ReduceLogSumExp": lambda x, axes: log_sum_exp(_as_float(x), axes),
    "ReduceMax": reduce_max,
    "ReduceMean": mean,
    "ReduceMin": reduce_min,
    "ReduceProd": reduce_prod,
    "ReduceSum": reduce_sum,
    "ReduceSumSquare": lambda x, axes: reduce_sum(x * x, axes),
}


def _register_reduction(op: str, reduction: Reduction) -> None:
    @rule(op)
    def reduce(
        x: Tensor,
        given: Tensor | None = None,
        *,
        axes: Sequence[int] | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
        node: Node,
    ) -> Tensor:
        """Over no axes at all, the steps before and after the reduction (square, log) still apply."""
        if has_open_length(given):
            chosen = open_flags(given, [0 if noop_with_empty_axes else 1] * x.rank)
            rank = x.rank if keepdims else node.declared_rank()
            if not keepdims:
                current().require(equal(sum(chosen), x.rank - rank), f"a result of rank {rank} is needed")
        else:
            listed = integers(axes if given is None else given)
            listed = listed or ([] if noop_with_empty_axes else list(range(x.rank)))
            chosen = flags(x.rank, listed)
            dropped = sum(chosen)  # an axis may be listed twice
            rank = x.rank if keepdims else x.rank - (dropped if isinstance(dropped, int) else len(listed))
        return over_axes(x, chosen, rank, reduction).to(x.dtype)


for _op, _reduction in _REDUCTIONS.items():
    _register_reduction(_op, _reduction)


@rule("ArgMax")
def arg_max(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return best(x, x.iota(axis), axis, last=bool(select_last_index), keepdims=bool(keepdims))[1]


@rule("ArgMin")
def arg_min(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return best(x, x.iota(axis), axis, largest=False, last=bool(select_last_index), keepdims=bool(keepdims))[
        1
    ]


def _register_cumulative(op: str, combine: Callable[[Tensor, Tensor], Tensor], identity: int) -> None:
    @rule(op)
    def cumulative(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        def run(x: Tensor, axis: int) -> Tensor:
            x = flip(x, [axis]) if reverse else x
            if exclusive:
                x = where(x.iota(axis) == 0, identity, take_along(x, x.iota(axis) - 1, axis))
            x = cumulate(x, axis, combine)
            return flip(x, [axis]) if reverse else x

        return along_axis(x, axis.item(), run)


_register_cumulative("CumSum", operator.add, 0)
_register_cumulative("CumProd", operator.mul, 1)


@rule("LogCumSumExp")
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    return cumulate(x, axis, log_add_exp)
