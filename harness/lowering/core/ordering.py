"""Scans, sorts and searches. Each is a short host loop over a parallel kernel, which any target runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.core.control import iterate, loop, together
from harness.lowering.core.creation import arange, constant
from harness.lowering.core.dims import Dim, equal, less, nonnegative, select
from harness.lowering.core.dtypes import bool_, int32, int64
from harness.lowering.core.elementwise import add, is_nan, rounded, where
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.reduction import Combine, reduce_sum
from harness.lowering.core.tensor import Tensor


def scan(tensors: Sequence[Tensor], axis: int, combine: Combine) -> list[Tensor]:
    """Inclusive scan of tensors of one shape, in log2(n) steps, by associative `combine(earlier, later)`."""
    size = tensors[0].shape[tensors[0].axis(axis)]
    if size in (0, 1) or tensors[0].size == 0:
        return list(tensors)

    def step(distance: Dim, *state: Tensor) -> list[Tensor | Dim]:
        behind = state[0].iota(axis) - distance
        merged = combine([take_along(x, behind, axis) for x in state], state)
        return [
            2 * distance,
            *together(*(where(behind >= 0, new, old) for new, old in zip(merged, state, strict=True))),
        ]

    return loop([1, *tensors], lambda distance, *_: less(distance, size), step)[1:]


def cumulate(x: Tensor, axis: int, op: Callable[[Tensor, Tensor], Tensor] = add) -> Tensor:
    """The running sum, or the running result of another associative `op`."""
    [result] = scan([x.widened()], axis, lambda a, b: [op(a[0], b[0])])
    return rounded(result, x.dtype)


def precedes(a: Tensor, b: Tensor) -> Tensor:
    """`a < b` in a total order that puts NaN last."""
    return (a < b) | (is_nan(b) & ~is_nan(a)) if a.dtype.is_float else a < b


def sort_order(like: Tensor, axis: int, before: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The stable order along `axis`, where `before(i, j)` says whether item i goes strictly before item j.

    It is a bitonic network in which every exchange sorts upwards, so a length need not be a power of two.
    """
    size, position = like.shape[like.axis(axis)], like.iota(axis)
    if size in (0, 1) or like.size == 0:
        return position

    def step(run: Dim, distance: Dim, order: Tensor) -> list[Tensor | Dim]:
        partner = position ^ select(equal(distance, run), 2 * run - 1, distance)
        other = take_along(order, partner, axis)
        mine_first = before(order, other) | (~before(other, order) & (order < other))
        stays = (partner >= size) | (mine_first == (position < partner))
        merged = equal(distance, 1)
        halved = nonnegative(distance) // 2
        return [select(merged, 2 * run, run), select(merged, 2 * run, halved), where(stays, order, other)]

    return loop([1, 1, position], lambda run, *_: less(run, size), step)[2]


def argsort(x: Tensor, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The indices that sort `x` along `axis`. The sort is stable, and NaN counts as the largest value."""
    keys = (x.to(int32) if x.dtype == bool_ else x.widened()).settled()

    def before(i: Tensor, j: Tensor) -> Tensor:
        a, b = take_along(keys, i, axis), take_along(keys, j, axis)
        return precedes(b, a) if descending else precedes(a, b)

    return sort_order(x, axis, before)


def bisect(like: Tensor, size: Dim, goes_after: Callable[[Tensor], Tensor]) -> Tensor:
    """For each element of `like`, the first index in [0, size] at which `goes_after(index)` is false."""

    def halve(low: Tensor, high: Tensor) -> list[Tensor]:
        middle = (low + high) >> 1
        after = goes_after(middle)
        return [where(after, middle + 1, low), where(after, high, middle)]

    return iterate(like.shape, [0, size], lambda low, high: low < high, halve)[0]


def search_sorted(ordered: Tensor, values: Tensor, *, right: bool = False) -> Tensor:
    """Where each value would go in the last axis of `ordered`, a vector or of the same batch axes."""
    ordered = ordered.settled()

    def goes_after(index: Tensor) -> Tensor:
        probe = take(ordered, index) if ordered.rank == 1 else take_along(ordered, index, -1)
        return ~precedes(values, probe) if right else precedes(probe, values)

    return bisect(values, ordered.shape[-1], goes_after)


def true_positions(mask: Tensor) -> Tensor:
    """The indices at which a bool vector is true. Their number is known only at run time."""
    if (known := mask.constant()) is not None:
        return constant(known.nonzero()[0], int64)
    ones = mask.to(int64).settled()
    return search_sorted(
        cumulate(ones, 0), arange(nonnegative(reduce_sum(ones).item())), right=True
    ).settled()
